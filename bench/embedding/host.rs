//! Calls `calls.dll`, whose path is its argument, and is called back. Then prints figures, a name and a number to a line.

use std::fs::File;
use std::time::Instant;

use cilica::{Builder, Fate, Object, Runtime, Value};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const CALLS: i32 = 10_000_000;
const ROUNDS: usize = 15;
const DOMAINS: usize = 1000;

fn main() -> Result<()> {
    let assembly = std::env::args().nth(1).ok_or("name calls.dll")?;
    time_calls(&assembly)?;
    time_domains(&assembly)
}

fn time_calls(assembly: &str) -> Result<()> {
    let runtime = Runtime::new()?;
    let calls = runtime.load(assembly)?.get_type("Calls")?;
    let triple = runtime.callback(&runtime.get_type("System.Func`2[System.Int32,System.Int32]")?, |_, mut arguments| {
        Ok(Value::I32(3 * i32::try_from(arguments.remove(0))?))
    })?;
    assert_eq!(calls.function::<(&Object, i32), i32>("Twice")?.call((&triple, 2))?, 18);

    let add = calls.function::<(i32, i32), i32>("Add")?;
    let mut best = f64::MAX;
    for _ in 0..ROUNDS {
        let (mut sum, started) = (0, Instant::now());
        while sum < CALLS {
            sum = add.call((sum, 1))?;
        }
        best = best.min(started.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS));
    }
    println!("call {best}");
    Ok(())
}

fn time_domains(assembly: &str) -> Result<()> {
    let builder = Builder::application(assembly)?.stdout(File::create("/dev/null")?);
    let (mut runs, mut lives) = (Vec::new(), Vec::new());
    for number in 1..=DOMAINS {
        let started = Instant::now();
        let runtime = builder.start()?;
        assert_eq!(runtime.run_main()?, Fate::Exited(0));
        runs.push(started.elapsed());
        assert!(runtime.unload());
        lives.push(started.elapsed());
        if number == DOMAINS / 10 || number == DOMAINS {
            let pages: f64 = std::fs::read_to_string("/proc/self/statm")?.split(' ').nth(1).ok_or("no size")?.parse()?;
            println!("megabytes_after_{number} {}", pages / 256.0);
        }
    }
    for (name, mut times) in [("run", runs), ("life", lives)] {
        times.sort();
        println!("{name} {}", times[DOMAINS / 2].as_secs_f64() * 1e3);
    }
    Ok(())
}
