//! The tools' protocol: a connection carries one command, one answer, and then perhaps a stream.

use std::io::{self, Read, Write};

use crate::{SessionConfig, SessionId, Subscription, bytes};

const MAGIC: &[u8; 14] = b"DOTNET_IPC_V1\0";
const HEADER_SIZE: usize = 20;

const DUMPS: u8 = 1;
const TRACING: u8 = 2;
const PROFILERS: u8 = 3;
const PROCESS: u8 = 4;
/// Not one of stock .NET's, which refuses it.
const CILICA: u8 = 0xC1;
const SERVER: u8 = 0xFF;

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    StartSession(SessionConfig),
    StopSession(SessionId),
    /// With the version of the answer, from 1 to 3.
    DescribeProcess(u8),
    Resume,
    ListEnvironment,
    /// No value removes the variable.
    SetVariable(String, Option<String>),
    /// After the answer, the connection speaks the Debug Adapter Protocol.
    Debug,
}

/// Why a command is not carried out. The values are the `HRESULT`s that tools know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Refusal {
    BadEncoding = 0x8013_1384,
    UnknownCommand = 0x8013_1385,
    UnknownMagic = 0x8013_1386,
    NotSupported = 0x8013_1515,
    InvalidArgument = 0x8007_0057,
    AlreadyDebugged = 0x8013_132E,
}

pub fn read_command(connection: &mut impl Read) -> io::Result<Result<Command, Refusal>> {
    let mut header = [0; HEADER_SIZE];
    connection.read_exact(&mut header)?;
    let [magic @ .., low, high, set, id, _, _] = header;
    if magic != *MAGIC {
        return Ok(Err(Refusal::UnknownMagic));
    }
    let Some(size) = usize::from(u16::from_le_bytes([low, high])).checked_sub(HEADER_SIZE) else {
        return Ok(Err(Refusal::BadEncoding));
    };
    let mut payload = vec![0; size];
    connection.read_exact(&mut payload)?;
    Ok(Fields(&payload).command(set, id))
}

pub fn answer(connection: &mut impl Write, answer: Result<&[u8], Refusal>) -> io::Result<()> {
    // The size must fit the header's field.
    let answer = answer
        .and_then(|it| if it.len() + HEADER_SIZE > u16::MAX.into() { Err(Refusal::NotSupported) } else { Ok(it) });
    let (id, payload) =
        answer.map_or_else(|refusal| (u8::MAX, bytes![refusal as u32]), |payload| (0, payload.to_owned()));
    connection.write_all(&bytes![MAGIC, (HEADER_SIZE + payload.len()) as u16, SERVER, id, 0u16, payload[..]])
}

/// The tool's side of [`Command::Debug`]. A refusal comes as its number.
pub fn ask_to_debug(connection: &mut (impl Read + Write)) -> io::Result<Result<(), u32>> {
    connection.write_all(&bytes![MAGIC, HEADER_SIZE as u16, CILICA, 0u8, 0u16])?;
    let mut answer = [0; HEADER_SIZE + 4];
    connection.read_exact(&mut answer)?;
    let [.., id, _, _, a, b, c, d] = answer;
    Ok(if id == 0 { Ok(()) } else { Err(u32::from_le_bytes([a, b, c, d])) })
}

/// What a runtime says first when it is the one that connects.
pub fn advertisement(cookie: [u8; 16]) -> Vec<u8> {
    bytes![b"ADVR_V1\0", cookie, u64::from(std::process::id()), 0u16]
}

struct Fields<'payload>(&'payload [u8]);

impl Fields<'_> {
    fn command(&mut self, set: u8, id: u8) -> Result<Command, Refusal> {
        Ok(match (set, id) {
            (TRACING, 1) => Command::StopSession(SessionId(self.u64()?)),
            (TRACING, 2..=5) => Command::StartSession(self.session(id - 1)?),
            (PROCESS, 0 | 4 | 8) => Command::DescribeProcess(1 + id / 4),
            (PROCESS, 1) => Command::Resume,
            (PROCESS, 2) => Command::ListEnvironment,
            (PROCESS, 3) => Command::SetVariable(self.text()?.ok_or(Refusal::InvalidArgument)?, self.text()?),
            (CILICA, 0) => Command::Debug,
            (DUMPS | PROFILERS, _) | (PROCESS, 5..=7) => return Err(Refusal::NotSupported),
            _ => return Err(Refusal::UnknownCommand),
        })
    }

    fn session(&mut self, version: u8) -> Result<SessionConfig, Refusal> {
        const NETTRACE: u32 = 1;
        let (megabytes, format) = (self.u32()?, self.u32()?);
        let wants_rundown = match version {
            1 => true,
            2 | 3 => self.take()? != [0],
            _ => self.u64()? != 0,
        };
        let wants_stacks = version < 3 || self.take()? != [0];
        let mut subscriptions = Vec::new();
        for _ in 0..self.u32()? {
            let (keywords, level, provider) = (self.u64()?, self.u32()?, self.text()?.ok_or(Refusal::BadEncoding)?);
            subscriptions.push(Subscription::new(provider, keywords, level, self.text()?.unwrap_or_default()));
        }
        match format {
            _ if megabytes == 0 || subscriptions.is_empty() => Err(Refusal::BadEncoding),
            NETTRACE => {
                Ok(SessionConfig { wants_rundown, wants_stacks, ..SessionConfig::new(subscriptions, megabytes) })
            }
            _ => Err(Refusal::NotSupported),
        }
    }

    fn take<const COUNT: usize>(&mut self) -> Result<[u8; COUNT], Refusal> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Refusal::BadEncoding)?;
        self.0 = rest;
        Ok(*first)
    }

    fn u32(&mut self) -> Result<u32, Refusal> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, Refusal> {
        self.take().map(u64::from_le_bytes)
    }

    /// `None` for a null string.
    fn text(&mut self) -> Result<Option<String>, Refusal> {
        let units = (0..self.u32()?).map(|_| self.take().map(u16::from_le_bytes)).collect::<Result<Vec<_>, _>>()?;
        match units.split_last() {
            None => Ok(None),
            Some((0, text)) => Ok(Some(String::from_utf16_lossy(text))),
            Some(_) => Err(Refusal::BadEncoding),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Counted;

    #[test]
    fn a_session_is_read_and_every_part_of_one_is_refused() {
        let payload = bytes![8u32, 1u32, 0u64, 1u8, 1u32, 0x10u64, 4u32, Counted("Shop"), 0u32];
        let read = |payload: &[u8]| {
            read_command(&mut &bytes![MAGIC, (HEADER_SIZE + payload.len()) as u16, TRACING, 5u8, 0u16, payload][..])
                .unwrap()
        };
        let config = SessionConfig::new(Subscription::parse_list("Shop:10:4").unwrap(), 8);
        assert_eq!(read(&payload), Ok(Command::StartSession(SessionConfig { wants_rundown: false, ..config })));
        (0..payload.len()).for_each(|length| assert_eq!(read(&payload[..length]), Err(Refusal::BadEncoding)));
    }
}
