//! Starting and ending, breakpoints, steps, exceptions and threads.

use super::client::{Client, Source, text};
use super::{add_with_symbols, same, scene};
use crate::sandbox::{Run, Sandbox};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Running};
use serde_json::json;

crate::cases![
    launches_with_its_surroundings,
    steps_through_every_kind_of_call,
    breakpoints_move_count_and_log,
    function_breakpoints_go_by_name,
    steps_follow_one_async_call,
    exceptions_stop_as_the_filters_say,
    an_exception_that_a_library_awaits_shows_its_origin,
    breakpoints_wait_for_their_assembly,
    every_thread_reports_its_hits,
    pauses_and_lists_threads,
    attaches_to_running_code_and_leaves_it,
    optimized_code_is_explained_or_suppressed,
    bad_requests_are_refused_with_the_reason,
];

fn launches_with_its_surroundings(sandbox: &Sandbox) -> Result<()> {
    add_with_symbols(sandbox, "debugged", Build::Debug)?;
    sandbox.write("home é/file", "")?;
    let arguments = json!({"args": ["Surroundings", "a b", "é"], "cwd": sandbox.path("home é"), "env": {"GREETING": "hi"}, "stopAtEntry": true});
    let mut client = Client::launch(sandbox, "debugged", arguments)?;
    client.break_at(&["top"])?;
    same!([client.go("configurationDone")?, text(&client.stop["reason"])], ["entry", "entry"]);
    same!(client.stack(&client.frames), ["Program.Main(string[] args) @entry"]);
    same!([&client.frames[0]["column"], &client.frames[0]["endColumn"]], [1, 24].each_ref());
    client.follow("continue break")?;
    same!(client.output("stdout"), "home é hi\nattached True\n");
    same!(client.output("console"), "logged\ntraced\n");
    client.follow("next after-break\n continue top")?;
    same!(client.local_values(0)?, ["args = {string[3]}", "scene = \"Surroundings\""]);
    same!(client.finish("continue")?, 7);
    same!(client.output("stderr"), "ended a b|é\n");
    Ok(())
}

fn steps_through_every_kind_of_call(sandbox: &Sandbox) -> Result<()> {
    let mut client = scene(sandbox, "Steps")?;
    client.break_at(&["steps-open"])?;
    client.follow(
        "configurationDone steps-open
        next first
        stepIn square-open
        next square-body
        next square-return
        next square-close
        next first
        next second
        stepIn through
        stepIn lambda-open",
    )?;
    let stack = client.stack(&client.frames);
    ensure!(
        stack[0].starts_with("Scenes.Steps.AnonymousMethod__") && stack[2] == "Scenes.Steps() @through",
        "{stack:?}"
    );
    client.follow(
        "stepOut through
        next foreach
        next foreach
        next foreach
        stepIn count-open
        stepOut foreach
        next foreach
        next foreach-body
        next foreach
        next foreach
        next foreach-body
        next foreach
        next try-open
        next call-fail
        next catch
        next catch-open",
    )?;
    same!(client.value("a")?, "20");
    same!(client.finish("continue")?, 7);
    Ok(())
}

fn breakpoints_move_count_and_log(sandbox: &Sandbox) -> Result<()> {
    let mut client = scene(sandbox, "Loop")?;
    let set = client.break_with(&[
        ("comment", json!({})),
        ("loop", json!({"condition": "i % 2 == 1 && sum > 0", "hitCondition": "2"})),
        ("loop-echo", json!({"logMessage": "{{i}} is {i}, {\"so\" + sum}", "hitCondition": "% 4"})),
        ("echo", json!({"condition": "typeof(T) == typeof(string)"})),
        ("loop-end", json!({"condition": "missing > 0"})),
        ("throw", json!({"condition": "1 +"})),
    ])?;
    same!((&set[0]["verified"], &set[0]["line"]), (&json!(true), &json!(client.source.line("first"))));
    same!((&set[5]["verified"], &set[5]["message"]), (&json!(false), &json!("the expression ends too early")));
    client.follow("configurationDone loop")?;
    same!((client.value("i")?, &client.stop["hitBreakpointIds"]), ("5".to_owned(), &json!([set[1]["id"]])));
    client.follow("continue echo")?;
    same!(client.stack(&client.frames)[0], "Scenes.Echo<string>(string value) @echo");
    client.follow("continue loop-end")?;
    let failure = "The breakpoint's condition failed: the name `missing` does not exist here";
    same!(client.output("console"), format!("{{i}} is 3, so6\n{{i}} is 7, so28\n{failure}\n"));
    same!(client.finish("continue")?, 7);
    Ok(())
}

fn function_breakpoints_go_by_name(sandbox: &Sandbox) -> Result<()> {
    let mut client = scene(sandbox, "Steps")?;
    let names = ["Scenes.Square(int)", "Count", "Square(string)", "Other.Square"].map(|name| json!({"name": name}));
    let set = client.list("setFunctionBreakpoints", json!({"breakpoints": names}), "breakpoints")?;
    same!(set.iter().map(|it| it["verified"] == true).collect::<Vec<_>>(), [true, true, false, false]);
    client.break_at(&["lambda-body", "yield"])?;
    client.follow("configurationDone square-open\n continue square-open\n continue lambda-body\n continue count-open\n continue yield")?;
    same!(
        (client.local_values(0)?, client.stack(&client.frames).remove(0)),
        (vec!["i = 0".to_owned()], "Scenes.Count() @yield".to_owned())
    );
    Ok(())
}

/// Three other calls of the method run meanwhile.
fn steps_follow_one_async_call(sandbox: &Sandbox) -> Result<()> {
    let mut client = scene(sandbox, "Awaits")?;
    client.break_at(&["gather-await"])?;
    client.follow(
        "configurationDone gather-await\n stepIn fetch-open\n next fetch-first\n next fetch-await\n next fetch-return",
    )?;
    same!(client.local_values(0)?, ["key = 21", "doubled = 42"]);
    let stack = client.stack(&client.frames);
    same!(
        stack,
        ["Scenes.Fetch(int key) @fetch-return", "[External Code]", "[Async Call]", "Scenes.Gather() @gather-await"]
    );
    same!(client.local_values(3)?, ["others = {System.Threading.Tasks.Task<int>[3]}", "own = 0"]);
    client.follow("stepOut gather-next\n next gather-print")?;
    same!(client.value("own")?, "42");
    Ok(())
}

fn exceptions_stop_as_the_filters_say(sandbox: &Sandbox) -> Result<()> {
    let stops = |filters| -> Result<Vec<String>> {
        let (mut client, mut seen) = (scene(sandbox, "Exceptions")?, Vec::new());
        client.ask("setExceptionBreakpoints", filters)?;
        let mut mark = client.go("configurationDone")?;
        loop {
            let info = client.ask("exceptionInfo", json!({"threadId": client.stop["threadId"]}))?;
            seen.push(format!("{mark} {} {:.9}", text(&info["breakMode"]), text(&info["description"])));
            if info["description"] == "fatal" {
                same!(info["details"]["innerException"][0]["fullTypeName"], "System.FormatException");
                same!((client.value("$exception.InnerException.Message + why")?), "\"innerfatal\"");
                same!(client.finish("continue")?, 134);
                ensure!(
                    client.output("stderr").contains("Unhandled exception. System.InvalidOperationException: fatal")
                );
                return Ok(seen);
            }
            mark = client.go("continue")?;
        }
    };
    same!(stops(json!({"filters": ["unhandled"]}))?, ["throw unhandled fatal"]);
    same!(stops(json!({"filters": ["user-unhandled"]}))?, ["throw userUnhandled in a task", "throw unhandled fatal"]);
    let only_formats = json!({"filters": ["unhandled"], "filterOptions": [{"filterId": "all", "condition": "!InvalidOperationException"}]});
    same!(stops(only_formats)?, ["parse always The input", "throw unhandled fatal"]);
    same!(
        stops(json!({"filters": ["all"]}))?[1..],
        ["throw always caught", "throw always in a task", "throw always fatal"]
    );
    Ok(())
}

fn an_exception_that_a_library_awaits_shows_its_origin(sandbox: &Sandbox) -> Result<()> {
    let mut client = scene(sandbox, "Escapes")?;
    client.ask("setExceptionBreakpoints", json!({"filters": ["user-unhandled"]}))?;
    client.follow("configurationDone throw")?;
    ensure!(client.stack(&client.frames)[1].ends_with("@awaited"), "{:?}", client.frames);
    same!(client.value("$exception.Message")?, "\"awaited\"");
    same!(client.finish("continue")?, 7);
    Ok(())
}

/// Which is unloaded, and loaded again.
fn breakpoints_wait_for_their_assembly(sandbox: &Sandbox) -> Result<()> {
    add_with_symbols(sandbox, "inspected_values", Build::Debug)?;
    let mut client = scene(sandbox, "Plugin")?;
    client.source = Source::new("inspected_values")?;
    let pending = client.break_at(&["greet"])?.remove(0);
    same!(pending["verified"], false);
    client.ask("configurationDone", json!({}))?;
    let bound = client.event("breakpoint")?["breakpoint"].clone();
    same!((&bound["id"], &bound["verified"]), (&pending["id"], &json!(true)));
    same!((client.stopped()?, client.value("round")?), ("greet".to_owned(), "0".to_owned()));
    same!((client.go("continue")?, client.value("round")?), ("greet".to_owned(), "1".to_owned()));
    same!(client.finish("continue")?, 7);
    Ok(())
}

fn every_thread_reports_its_hits(sandbox: &Sandbox) -> Result<()> {
    let (mut client, mut hits) = (scene(sandbox, "Crowd")?, Vec::new());
    client.break_with(&[("crowd", json!({"condition": "garbage.Length > 0"}))])?;
    for command in ["configurationDone"].into_iter().chain(["continue"; 19]) {
        client.go(command)?;
        let total = client.value("total")?;
        client.evaluate("GC.Collect()")?;
        hits.push(client.value("number * 5 + turn")?.parse::<u32>()?);
        same!(client.value("total")?, total);
    }
    hits.sort();
    same!(hits, Vec::from_iter(0..20));
    same!((client.finish("continue")?, client.output("stdout")), (json!(7), "total 20\n".to_owned()));
    Ok(())
}

fn pauses_and_lists_threads(sandbox: &Sandbox) -> Result<()> {
    let mut client = scene(sandbox, "Spin")?;
    client.ask("configurationDone", json!({}))?;
    client.await_output("spinning")?;
    let sleeper = loop {
        client.ask("pause", json!({"threadId": 1}))?;
        client.stopped()?;
        let threads = client.list("threads", json!({}), "threads")?;
        same!(threads[0], json!({"id": 1, "name": "Main Thread"}));
        let id = threads.iter().find(|thread| thread["name"] == "Sleeper é").map(|thread| thread["id"].clone());
        let frames = client.list("stackTrace", json!({"threadId": id.unwrap_or(0.into())}), "stackFrames")?;
        // It may not have got that far.
        match client.stack(&frames).get(1) {
            Some(caller) if caller.ends_with("@sleep") => break frames,
            _ => drop(client.ask("continue", json!({}))?),
        }
    };
    same!((&client.stop["reason"], &sleeper[0]["name"]), (&json!("pause"), &json!("[External Code]")));
    same!(client.value("turns")?, client.value("turns")?);
    client.evaluate("isReleased = true")?;
    same!(client.finish("continue")?, 7);
    Ok(())
}

fn attaches_to_running_code_and_leaves_it(sandbox: &Sandbox) -> Result<()> {
    add_with_symbols(sandbox, "debugged", Build::Debug)?;
    let program = Running::start(&mut sandbox.command(&["debugged.dll", "Spin"]))?;
    for id in [json!(program.id()), json!(program.id().to_string())] {
        let mut client = Client::start(sandbox, "debugged")?;
        client.ask("attach", json!({"processId": id}))?;
        ensure!(
            Client::start(sandbox, "debugged")?
                .refusal("attach", json!({"processId": id}))
                .contains("has a debugger already")
        );
        same!(client.break_at(&["spin"])?[0]["verified"], true);
        client.follow("configurationDone spin")?;
        let turns: u64 = client.value("turns")?.parse()?;
        client.follow("continue spin")?;
        same!(
            (client.value("turns")?.parse::<u64>()?, client.value("Debugger.IsAttached")?),
            (turns + 1, "true".to_owned())
        );
        client.ask("disconnect", json!({}))?;
    }
    sandbox.write("release", "")?;
    same!(program.wait()?.code().context("a signal ended it")?, 7);
    Ok(())
}

fn optimized_code_is_explained_or_suppressed(sandbox: &Sandbox) -> Result<()> {
    let assembly = sandbox.path("debugged.dll");
    let (source, compiler) = (Source::new("debugged")?, cilica_harness::Compiler::find()?);
    let mut command = cilica_harness::runtime_command(&compiler.sdk.dotnet());
    command.arg(compiler.sdk.csharp_compiler()).args(compiler.sdk.csharp_arguments(&assembly, &[])?);
    let folder = source.path.trim_end_matches("debugged.cs");
    Run::of(command.args([
        "-shared",
        "-keepalive:10",
        "-optimize+",
        "-debug:embedded",
        &format!("-pathmap:{folder}=/_/"),
        &source.path,
    ]))?
    .exits(0)?;
    let mut client = Client::launch(sandbox, "debugged", json!({"args": ["Loop"]}))?;
    ensure!(text(&client.break_at(&["echo"])?[0]["message"]).contains("debugged is optimized"));

    let arguments = json!({"args": ["Loop"], "suppressJITOptimizations": true, "sourceFileMap": {"/_/": folder}, "justMyCode": false});
    let mut client = Client::launch(sandbox, "debugged", arguments)?;
    client.break_at(&["echo"])?;
    client.follow("configurationDone echo\n continue echo")?;
    same!(client.stack(&client.frames)[..2], ["Scenes.Echo<int>(int value) @echo", "Scenes.Loop() @loop-echo"]);
    same!(client.value("value")?, "1");
    Ok(())
}

fn bad_requests_are_refused_with_the_reason(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("damaged.dll", "no assembly")?;
    let mut client = Client::start(sandbox, "debugged")?;
    let mut program = scene(sandbox, "Loop")?;
    let refuses = |client: &mut Client, command, arguments, reason: &str| {
        let refusal = client.refusal(command, arguments);
        ensure!(refusal.contains(reason), "`{command}` should say {reason:?}, but: {refusal}");
        Ok(())
    };
    refuses(&mut client, "launch", json!({}), "no `program`")?;
    refuses(&mut client, "launch", json!({"program": "gone.dll"}), "gone.dll: No such file")?;
    refuses(&mut client, "launch", json!({"program": "damaged.dll", "cwd": "gone"}), "is no folder")?;
    refuses(&mut client, "launch", json!({"program": "damaged.dll", "args": 3}), "bad arguments for `launch`")?;
    refuses(&mut client, "attach", json!({"processId": -1}), "no process id")?;
    refuses(&mut client, "next", json!({"threadId": 1}), "must come after `launch`")?;
    refuses(&mut client, "stepBack", json!({}), "does not support the request `stepBack`")?;
    refuses(&mut client, "launch", json!({"program": "damaged.dll"}), "did not start")?;
    ensure!(client.output("stderr").contains("damaged.dll"), "{}", client.output("stderr"));

    refuses(&mut program, "evaluate", json!({"expression": "1"}), "the program is running")?;
    program.break_at(&["loop"])?;
    program.follow("configurationDone loop")?;
    let stale = program.locals(0)?;
    program.follow("continue loop")?;
    refuses(
        &mut program,
        "variables",
        json!({"variablesReference": stale["variablesReference"]}),
        "there are no variables",
    )?;
    refuses(&mut program, "next", json!({"threadId": 999}), "no thread 999")?;
    same!(program.finish("terminate")?.as_i64().is_some_and(|code| code == 143 || code == 7), true);

    sandbox.write("input", "Content-Length: 99999999999\r\n\r\n")?;
    let input = std::fs::File::open(sandbox.path("input"))?;
    let outcome = sandbox.command(&["debug"]).stdin(input).output()?;
    ensure!(
        !outcome.status.success() && String::from_utf8_lossy(&outcome.stderr).contains("over the limit"),
        "{outcome:?}"
    );
    Ok(())
}
