//! Variables and expressions.

use super::client::{Client, text};
use super::{add_with_symbols, same};
use crate::sandbox::Sandbox;
use anyhow::{Context, Result, ensure};
use cilica_harness::Build;
use serde_json::json;

crate::cases![
    expressions_give_what_the_compiler_does,
    values_are_shown_and_expand,
    assignments_reach_the_program,
    evaluations_that_fail_do_no_harm,
];

/// The collector moves everything all the time.
fn stopped(sandbox: &Sandbox) -> Result<Client> {
    add_with_symbols(sandbox, "inspected_values", Build::Debug)?;
    let mut client = Client::launch(sandbox, "inspected_values", json!({"env": {"CILICA_STRESS": "gc=7"}}))?;
    client.break_at(&["stop", "lambda"])?;
    client.follow("configurationDone stop").map(|()| client)
}

fn expressions_give_what_the_compiler_does(sandbox: &Sandbox) -> Result<()> {
    let (mut client, mut faults) = (stopped(sandbox)?, Vec::new());
    let output = client.output("stdout").replace("b\n-", "b<newline>-");
    for (expression, expected) in output.lines().map(|line| line.split_once('\t').expect("a check")) {
        let actual = client.value(&format!("Show({expression}), nq")).unwrap_or_else(|error| format!("{error:#}"));
        faults.extend(
            (actual.replace('\n', "<newline>") != expected).then(|| format!("{expression}: {actual}, not {expected}")),
        );
    }
    ensure!(faults.is_empty() && output.lines().count() > 50, "{faults:#?}");
    Ok(())
}

fn values_are_shown_and_expand(sandbox: &Sandbox) -> Result<()> {
    let mut client = stopped(sandbox)?;
    let locals = client.local_values(0)?;
    let expected = r#"this = {Shop.Cart}; counter = 1; generic = 2.5; captured = 10; Favorite = Blue; number = -42; large = 4000000000
        letter = 233 'é'; real = 1E+21; text = "a\"b\n"; nothing = null; maybe = 5; never = null; boxed = 7; access = Read | Write
        point = {Shop.Point}; numbers = {int[3]}; grid = {int[2, 2]}; wild = 0x0000000000000010; many = Count = 2500
        stock = Count = 2; pair = {(1, one)}; anonymous = { Id = 1 }; tag = Tag new #3"#;
    let missing: Vec<_> =
        expected.split([';', '\n']).map(str::trim).filter(|line| !locals.iter().any(|it| it == line)).collect();
    ensure!(missing.is_empty(), "{missing:?} not in {locals:#?}");
    ensure!(!locals.iter().any(|local| local.starts_with("elsewhere") || local.starts_with("CS$")), "{locals:#?}");

    for (expression, expected) in [
        ("this", r#"items = Count = 2; Kind = "cart"; Note = "none"; Shelf = 4; Static members = "#),
        ("point", r#"Label = "p"; X = 1; Y = 2"#),
        ("grid", "[0, 0] = 1; [0, 1] = 2; [1, 0] = 3; [1, 1] = 4"),
        ("span", "[0] = 8; [1] = 9; Raw View = "),
        ("items", "[0] = {Item { Name = tea, Price = 3.50 }}; [1] = {Item { Name = jam, Price = 2 }}; Raw View = "),
        ("stock", r#"["tea"] = 3; ["jam"] = 0; Raw View = "#),
        ("set", "[0] = Green; Raw View = "),
        ("tag", r#"name = "new"; Upper = "NEW""#),
        ("hazards", "Locked = 5; Throws = <it threw System.InvalidOperationException: no>"),
        ("wild", "* = <there is no memory at 0x10>"),
    ] {
        let parent = client.evaluate(expression)?;
        same!(client.children(&parent)?.join("; "), expected);
    }
    for (expression, group, expected) in [
        ("this", "Static members", r#"Limit = 99; Owner = "Zoë"; perThread = 11"#),
        ("query", "Results View", "[0] = 3; [1] = 2"),
    ] {
        let parent = client.evaluate(expression)?;
        let children =
            client.list("variables", json!({"variablesReference": parent["variablesReference"]}), "variables")?;
        let group = children.iter().find(|child| child["name"] == group).context(group)?;
        same!(client.children(group)?.join("; "), expected);
    }

    let many = client.evaluate("many")?;
    same!((&many["indexedVariables"], &many["type"]), (&json!(2500), &json!("System.Collections.Generic.List<int>")));
    let page = json!({"variablesReference": many["variablesReference"], "filter": "indexed", "start": 2498, "count": 100, "format": {"hex": true}});
    let page = client.list("variables", page, "variables")?;
    same!(
        page.iter().map(|it| text(&it["evaluateName"]) + &text(&it["value"])).collect::<Vec<_>>(),
        ["many[2498]0x000009c2", "many[2499]0x000009c3"]
    );
    same!(client.evaluate("basket")?["type"], "Shop.Basket {Shop.Cart}");
    let completions = client.list("completions", json!({"text": "1 + point.L", "column": 12}), "targets")?;
    ensure!(completions.contains(&json!({"label": "Label", "type": "field"})), "{completions:?}");

    client.follow("continue lambda")?;
    // The method's lambdas share one closure.
    let shared = ["captured = 10", "small = 200", "number = -42", "many = Count = 2500"];
    same!(client.local_values(0)?, [&["this = {Shop.Cart}", "n = 1"][..], &shared].concat());
    same!(client.value("Shelf + captured")?, "14");
    Ok(())
}

fn assignments_reach_the_program(sandbox: &Sandbox) -> Result<()> {
    let mut client = stopped(sandbox)?;
    client.break_at(&[])?;
    for (parent, name, value, shown) in [
        ("", "number", "number + 50", "8"),
        ("", "text", "\"new\" + 1", "\"new1\""),
        ("", "counter", "33", "33"),
        ("", "maybe", "null", "null"),
        ("", "access", "Access.Read", "Read"),
        ("", "captured", "100", "100"),
        ("point", "X", "6", "6"),
        ("numbers", "[1]", "77", "77"),
        ("many", "[3]", "-3", "-3"),
        ("this", "Note", "\"set\"", "\"set\""),
    ] {
        let parent = if parent.is_empty() { client.locals(0)? } else { client.evaluate(parent)? };
        let arguments = json!({"variablesReference": parent["variablesReference"], "name": name, "value": value});
        same!(client.ask("setVariable", arguments)?["value"], shown);
    }
    client.evaluate("point.Move(10)")?;
    client.evaluate("stock[\"tea\"] += 2")?;
    same!(client.ask("setExpression", json!({"expression": "Shelf", "value": "20"}))?["value"], "20");
    client.finish("continue")?;
    ensure!(
        client.output("stdout").ends_with("after 8 new1 16 77 -3 set  Read 121 5\nchanged 33\n"),
        "{}",
        client.output("stdout")
    );
    Ok(())
}

fn evaluations_that_fail_do_no_harm(sandbox: &Sandbox) -> Result<()> {
    let mut client = stopped(sandbox)?;
    client.break_at(&[])?;
    for (expression, reason) in [
        ("nothing.Length", "`Length` is read from null"),
        ("numbers[3]", "the index 3 is out of range"),
        ("stock[\"none\"]", "it threw System.Collections.Generic.KeyNotFoundException"),
        ("number / zero", "division by zero"),
        ("point.Z", "Shop.Point has no member `Z`"),
        ("text.Substring(text)", "no `Substring` takes (string)"),
        ("number = text", "string cannot be converted to int"),
        ("small = 256", "int cannot be converted to byte"),
        ("Limit = 1", "cannot be assigned"),
        ("*wild = 1", "no memory at 0x10"),
        ("hazards.Spins()", "timed out"),
        ("hazards.Sleeps()", "timed out"),
    ] {
        let refusal = client.refusal("evaluate", json!({"expression": expression, "context": "hover"}));
        ensure!(refusal.contains(reason), "{expression} should say {reason:?}, but: {refusal}");
    }
    same!(client.finish("continue")?, 0);
    ensure!(client.output("stdout").ends_with("none 5 Read, Write 15 3\nchanged 1\n"), "{}", client.output("stdout"));
    Ok(())
}
