//! Records a made-up compiler, whose runtime doubles numbers.

use std::io::Cursor;

use super::*;

fn double(runtime: &impl Interceptor<()>, number: u32) -> u32 {
    runtime.ask("double", &number, |()| 2 * number)
}

fn compilation() -> Compilation {
    let transcript = Transcript::default();
    let recorder = Recorder { runtime: &(), transcript: &transcript };
    let output = [double(&recorder, 1), double(&recorder, 20)];
    let options = BaselineOptions { count: true, instrument: false };
    transcript.finish("Test:Method".into(), Request::Baseline { method: MethodId(1), options }, &output)
}

fn file() -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut file).unwrap();
    writer.append(&compilation()).unwrap();
    writer.append(&compilation()).unwrap();
    file.into_inner()
}

fn replay(compile: impl FnOnce(&Player) -> [u32; 2]) -> Result<[u32; 2], Divergence> {
    let stop = |divergence| panic!("{divergence}");
    Player::replay(&compilation(), &stop, |player| compile(&player.0)).map(|(output, _)| output)
}

#[test]
fn a_file_keeps_its_compilations_and_ignores_an_unfinished_one() {
    assert_eq!(read(&[file(), vec![9, 9, 9]].concat()), Ok(vec![compilation(), compilation()]));
}

#[test]
fn any_cut_or_changed_byte_is_refused() {
    let file = file();
    for index in 0..file.len() {
        assert!(read(&file[..index]).is_err());
        let mut changed = file.clone();
        changed[index] ^= 0x10;
        assert!(read(&changed).is_err());
    }
}

#[test]
fn another_version_is_named() {
    let mut file = file();
    file[12..16].copy_from_slice(&(INTERFACE_VERSION + 1).to_le_bytes());
    assert_eq!(read(&file), Err(ReadError::OtherVersion(INTERFACE_VERSION + 1)));
}

#[test]
fn replay_compares_the_output_and_counts_the_questions() {
    assert_eq!(replay(|player| [double(player, 1), double(player, 20)]), Ok([2, 40]));
    assert_eq!(replay(|player| [double(player, 1), double(player, 20) + 1]), Err(Divergence::Output { offset: 1 }));
    let unasked = Divergence::Question { number: 2, asked: None, recorded: Some("double".into()) };
    assert_eq!(replay(|player| [double(player, 1), 40]), Err(unasked));
}

#[test]
#[should_panic = "question 2 (double) has other arguments"]
fn replay_stops_at_a_question_that_differs() {
    let _ = replay(|player| [double(player, 1), double(player, 21)]);
}
