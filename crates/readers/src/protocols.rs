//! What other processes send.

use cilica_events::{Counted, Subscription, bytes, ipc};

use crate::Seeds;

/// A command on the diagnostics socket, and the text form of its subscriptions.
pub fn diagnostics(mut bytes: &[u8]) -> bool {
    let _ = Subscription::parse_list(&String::from_utf8_lossy(bytes));
    let Ok(command) = ipc::read_command(&mut bytes) else { return false };
    let answer = command.as_ref().map(|_| bytes).map_err(|&refusal| refusal);
    ipc::answer(&mut std::io::sink(), answer).expect("a sink");
    command.is_ok()
}

pub fn commands() -> Seeds {
    let provider = bytes![1u32, 0x10u64, 4u32, Counted("Shop"), Counted("Key=\"a;b\"")];
    let commands = [
        (2u8, 1u8, bytes![7u64]),
        (2, 2, bytes![8u32, 1u32, provider[..]]),
        (2, 3, bytes![8u32, 1u32, 1u8, provider[..]]),
        (2, 5, bytes![8u32, 1u32, 0u64, 1u8, provider[..]]),
        (4, 3, bytes![Counted("NAME"), Counted("value")]),
        (4, 8, Vec::new()),
    ];
    Ok(commands
        .map(|(set, id, data)| bytes![b"DOTNET_IPC_V1\0", 20 + data.len() as u16, set, id, 0u16, data[..]])
        .into())
}

/// A stream of the Debug Adapter Protocol, one of its requests, or a C# expression in one.
pub fn debugger(bytes: &[u8]) -> bool {
    // Nearly any text is also a log message.
    cilica_debug::parse_everything(bytes) > 1
}

pub fn requests() -> Seeds {
    let requests = [
        ("setBreakpoints", r#"{"source":{"path":"/a.cs"},"breakpoints":[{"line":3,"condition":"x > 1"}]}"#),
        ("stackTrace", r#"{"threadId":1,"startFrame":0,"levels":20}"#),
        ("evaluate", r#"{"expression":"order.Total","frameId":2}"#),
    ];
    let messages = requests.map(|(command, arguments)| {
        let body = format!(r#"{{"seq":1,"type":"request","command":"{command}","arguments":{arguments}}}"#);
        format!("Content-Length: {}\r\n\r\n{body}", body.len()).repeat(2)
    });
    let expressions = [
        r#"(List<int[]>)a?.b[^1].F<T>(1.5e3m, '\u0041', @"q""") is not null ? 0x1Fu >> 2 : -new T(1), nq"#,
        r#"$"{x,4:F2}\n" + typeof(int).Name ?? nameof(y)"#,
        "42",
    ];
    Ok(messages.into_iter().chain(expressions.map(String::from)).map(String::into_bytes).collect())
}
