//! Calls into a runtime, and out of it.

use std::sync::{Arc, Mutex, mpsc};

use anyhow::{Result, bail};
use cilica::{Builder, Error, Event, Fate, MemberKind, Object, Runtime, Tier, Type, Value};

crate::cases![
    assemblies_list_their_types_and_members,
    objects_are_made_read_written_and_called,
    functions_take_every_kind_of_argument,
    wrong_uses_are_errors,
    exceptions_are_errors,
    callbacks_get_values_and_throw_their_errors,
    runtimes_call_one_another,
    objects_survive_collections_on_many_threads,
    function_pointers_marshal_and_outlive_the_end,
    listeners_hear_both_compilers_and_the_collector,
    unverifiable_code_can_be_refused,
];

fn tools(runtime: &Runtime) -> Result<Type<'_>> {
    Ok(runtime.load(crate::compiled("shop")?)?.get_type("Shop.Tools")?)
}

extern "C" fn double(number: i32) -> i32 {
    2 * number
}

fn exception_of<T: std::fmt::Debug>(result: cilica::Result<T>) -> Result<cilica::Exception> {
    match result {
        Err(Error::Exception(exception)) => Ok(*exception),
        other => bail!("expected an exception, not {other:?}"),
    }
}

fn assemblies_list_their_types_and_members() -> Result<()> {
    let runtime = Runtime::new()?;
    let shop = runtime.load_bytes(&std::fs::read(crate::compiled("shop")?)?)?;
    assert!(shop.name()?.starts_with("shop, Version="));
    let names: Vec<_> = shop.types()?.iter().map(Type::to_string).collect();
    assert_eq!(names, ["Shop.Size", "Shop.Point", "Shop.Order", "Shop.Tools"]);
    let members = shop.get_type("Shop.Order")?.members()?;
    for (kind, signature) in [
        (MemberKind::Constructor, "Void .ctor(System.String)"),
        (MemberKind::Method, "Void Add(Double, Int32)"),
        (MemberKind::Field, "Int32 Count"),
        (MemberKind::Property, "Shop.Size Size"),
        (MemberKind::Event, "System.Action`1[System.String] Changed"),
    ] {
        assert!(members.iter().any(|it| it.kind == kind && it.signature == signature), "{signature} in {members:?}");
    }
    runtime.load_named("System.Text.Json")?.get_type("System.Text.Json.JsonDocument")?;
    Ok(())
}

fn objects_are_made_read_written_and_called() -> Result<()> {
    let runtime = Runtime::new()?;
    let class = runtime.load(crate::compiled("shop")?)?.get_type("Shop.Order")?;
    let order = class.construct(&["Zoë".into()])?;
    order.call("Add", &[2.into()])?;
    order.call("Add", &[0.25.into(), 2.into()])?;
    assert_eq!(f64::try_from(order.call("Total", &[])?)?, 2.5);
    assert_eq!(i32::try_from(order.get("Size")?)?, 3);
    order.set("Customer", "Åsa")?;
    assert_eq!(String::try_from(order.get("Customer")?)?, "Åsa");
    class.set("Count", 12)?;
    assert_eq!(i32::try_from(class.get("Count")?)?, 12);
    assert_eq!(Object::try_from(order.get("Prices")?)?.items()?.len(), 3);
    assert_eq!(order.get_type()?.to_string(), "Shop.Order");
    let numbers = runtime.array(&[3.5, -1.0, 2.0])?;
    runtime.get_type("System.Array")?.call("Sort", &[(&numbers).into()])?;
    assert_eq!(numbers.to_vec::<f64>()?, [-1.0, 2.0, 3.5]);
    Ok(())
}

fn functions_take_every_kind_of_argument() -> Result<()> {
    let runtime = Runtime::new()?;
    let tools = tools(&runtime)?;
    let mix = tools.function::<(i8, f32, u16, f64, i64, bool, u8, i32), f64>("Mix")?;
    let spill = tools.function::<(i32, i32, i32, i32, i32, i32, i16, i64), i64>("Spill")?;
    // Often enough for both tiers.
    for _ in 0..100_000 {
        assert_eq!(mix.call((-3, 0.5, 65_000, 0.25, -1 << 40, true, 200, 3))?, 65_201.75 - (1u64 << 40) as f64);
        assert_eq!(spill.call((1, -2, 3, 4, 5, 6, -7, 1 << 40))?, 10 + (1 << 40));
    }
    let greet = tools.function::<(&str,), Option<String>>("Greet")?;
    assert_eq!((greet.call(("🦀",))?, greet.call(("",))?), (Some("¡Hola, 🦀!".into()), None));
    let order = runtime.get_type("Shop.Order, shop")?.construct(&["A".into()])?;
    assert_eq!(tools.function::<(&Object,), f64>("TotalOf")?.call((&order,))?, 0.0);
    Ok(())
}

fn wrong_uses_are_errors() -> Result<()> {
    let (runtime, other) = (Runtime::new()?, Runtime::new()?);
    let (tools, bytes) = (tools(&runtime)?, runtime.array(&[1u8])?);
    let total = tools.function::<(&Object,), f64>("TotalOf")?;
    let refusals = [
        tools.function::<(i32, i64), i32>("Add").map(drop),
        tools.function::<(&str,), String>("Greet")?.call(("",)).map(drop),
        total.call((&bytes,)).map(drop),
        total.call((&other.array(&[1u8])?,)).map(drop),
        bytes.to_vec::<i64>().map(drop),
        runtime.callback(&tools, |_, _| Ok(Value::Null)).map(drop),
        Type::try_from(bytes.clone()).map(drop),
    ];
    for (index, refusal) in refusals.iter().enumerate() {
        assert!(matches!(refusal, Err(Error::Mismatch(_))), "{index}: {refusal:?}");
    }
    assert_eq!(exception_of(tools.call("Add", &["1".into()]))?.type_name, "System.MissingMethodException");
    assert_eq!(exception_of(runtime.load_bytes(b"MZ no"))?.type_name, "System.BadImageFormatException");
    assert!(exception_of(runtime.load("absent.dll"))?.message.contains("absent.dll"));
    assert_eq!(exception_of(runtime.get_type("Absent"))?.type_name, "System.TypeLoadException");
    assert!(matches!(runtime.run_main(), Err(Error::Start(_))));
    assert!(matches!(Builder::application("absent.dll"), Err(Error::Host(_))));
    Ok(())
}

fn exceptions_are_errors() -> Result<()> {
    let runtime = Runtime::new()?;
    let tools = tools(&runtime)?;
    let typed = exception_of(tools.function::<(&str,), i32>("Fail")?.call(("no stock",)))?;
    for exception in [typed, exception_of(tools.call("Fail", &["no stock".into()]))?] {
        assert_eq!((&*exception.type_name, &*exception.message), ("System.InvalidOperationException", "no stock"));
        assert!(exception.details.contains("TimeoutException") && exception.details.contains("at Shop.Tools.Fail"));
    }
    assert_eq!(runtime.fate(), None);
    Ok(())
}

fn callbacks_get_values_and_throw_their_errors() -> Result<()> {
    let runtime = Runtime::new()?;
    let tools = tools(&runtime)?;
    let on_text = runtime.get_type("System.Func`2[System.String,System.String]")?;
    let attempt = |callback: Object| anyhow::Ok(String::try_from(tools.call("Try", &[callback.into()])?)?);
    assert_eq!(
        attempt(runtime.callback(&on_text, |_, arguments| Ok(format!("{arguments:?}").into()))?)?,
        r#"[String("given")]"#
    );
    assert_eq!(attempt(runtime.callback(&on_text, |_, _| Err("refused".into()))?)?, "caught refused");
    assert!(attempt(runtime.callback(&on_text, |_, _| Ok(1.into()))?)?.starts_with("caught Unable to cast"));
    let panicking = runtime.callback(&on_text, |_, _| std::panic::resume_unwind(Box::new(())))?;
    assert_eq!(attempt(panicking)?, "caught A callback has panicked.");

    let on_point = runtime.get_type("System.Func`3[[Shop.Point, shop],System.Int64,[Shop.Point, shop]]")?;
    let shift = runtime.callback(&on_point, |_, arguments| {
        let [Value::Object(point), Value::I64(distance)] = &arguments[..] else { return Err("wrong arguments".into()) };
        point.set("Y", *distance as i32)?;
        Ok(point.into())
    })?;
    assert_eq!(Object::try_from(tools.call("Move", &[shift.into()])?)?.to_text()?, "Point { X = 1, Y = 10 }");

    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let note = runtime.callback(&runtime.get_type("System.Action`1[System.String]")?, move |_, mut arguments| {
        log.lock().unwrap().push(String::try_from(arguments.remove(0))?);
        Ok(Value::Null)
    })?;
    let order = runtime.get_type("Shop.Order, shop")?.construct(&["Kim".into()])?;
    order.call("add_Changed", &[note.into()])?;
    order.call("Add", &[4.into()])?;
    assert_eq!(*heard.lock().unwrap(), ["Kim owes 4"]);
    drop((order, on_point, on_text, tools));
    drop(runtime);
    assert_eq!(Arc::strong_count(&heard), 1);
    Ok(())
}

fn runtimes_call_one_another() -> Result<()> {
    let (outer, inner) = (Runtime::new()?, Arc::new(Runtime::new()?));
    let (outer_tools, other) = (tools(&outer)?, inner.clone());
    let count = |runtime: &Runtime| runtime.get_type("Shop.Tools, shop")?.function::<(), i32>("CountCall")?.call(());
    tools(&inner)?;
    let both = outer.callback(&outer.get_type("System.Func`1[System.Int32]")?, move |own, _| {
        Ok((1000 * count(own)? + 100 * count(&other)? + 10 * count(own)? + count(&other)?).into())
    })?;
    // Each thread has one set of thread statics in each runtime.
    assert_eq!(i32::try_from(outer_tools.call("OnAnotherThread", &[(&both).into()])?)?, 1122);
    assert_eq!(i32::try_from(both.call("Invoke", &[])?)?, 1122);
    assert_eq!((count(&outer)?, count(&inner)?), (3, 3));
    Ok(())
}

fn objects_survive_collections_on_many_threads() -> Result<()> {
    let runtime = Runtime::new()?;
    let churn = tools(&runtime)?.function::<(i32,), i32>("Churn")?;
    let work = |number: i32| {
        let arrays =
            (0..200).map(|index| runtime.array(&[number, index]).and_then(|it| churn.call((2000,)).map(|_| it)));
        for (array, index) in arrays.collect::<cilica::Result<Vec<_>>>()?.iter().zip(0..) {
            assert_eq!(array.to_vec::<i32>()?, [number, index]);
        }
        anyhow::Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..6).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

fn function_pointers_marshal_and_outlive_the_end() -> Result<()> {
    let runtime = Builder::new().stderr(std::fs::File::create("/dev/null")?).start()?;
    let tools = tools(&runtime)?;
    assert_eq!(tools.function::<(isize, i32), i32>("CallOut")?.call((double as *const () as isize, 21))?, 42);
    // SAFETY: those are the methods' signatures.
    let (length, divide) = unsafe {
        (
            std::mem::transmute::<usize, extern "C" fn(*const std::ffi::c_char) -> i32>(
                tools.function_pointer("Length")?,
            ),
            std::mem::transmute::<usize, extern "C" fn(i32, i32) -> i32>(tools.function_pointer("Divide")?),
        )
    };
    assert_eq!((length(c"año".as_ptr()), divide(9, 3), runtime.fate()), (3, 3, None));
    assert_eq!((divide(1, 0), runtime.fate(), divide(9, 3)), (0, Some(Fate::Crashed), 0));
    assert!(matches!(tools.call("CountCall", &[]), Err(Error::Ended(Fate::Crashed))));
    Ok(())
}

fn listeners_hear_both_compilers_and_the_collector() -> Result<()> {
    let (sender, events) = mpsc::channel();
    let runtime = Builder::new().listener(sender).start()?;
    let churn = runtime.load_bytes(&std::fs::read(crate::compiled("shop")?)?)?.get_type("Shop.Tools")?;
    let (mut tiers, mut has_collected) = (Vec::new(), false);
    while !has_collected || !tiers.contains(&Tier::Optimized) {
        churn.call("Churn", &[100_000.into()])?;
        for event in events.try_iter() {
            match event {
                Event::Code { method, tier, size: 1.., .. } if method == "Shop.Tools:Churn(int)" => tiers.push(tier),
                Event::Collection { heap_bytes: 1.., .. } => has_collected = true,
                _ => {}
            }
        }
    }
    assert_eq!(tiers[0], Tier::Baseline);
    Ok(())
}

fn unverifiable_code_can_be_refused() -> Result<()> {
    let call_out = |trusted: &str| {
        let runtime = Builder::new().require_verifiable([trusted]).start()?;
        let tools = tools(&runtime)?;
        assert_eq!(i32::try_from(tools.call("Add", &[1.into(), 2.into()])?)?, 3);
        anyhow::Ok(tools.function::<(isize, i32), i32>("CallOut")?.call((double as *const () as isize, 4)))
    };
    assert_eq!(exception_of(call_out("other")?)?.type_name, "System.Security.VerificationException");
    assert_eq!(call_out("shop")??, 8);
    Ok(())
}
