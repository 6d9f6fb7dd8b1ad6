//! Each reader accepts its seeds, and survives seeded damage to them.

use cilica_harness::damage_bytes;
use cilica_readers::READERS;

/// That of a program's main thread.
const STACK_BYTES: usize = 8 << 20;

/// `DAMAGE_SEEDS` makes a longer run.
fn damages() -> u64 {
    std::env::var("DAMAGE_SEEDS").map_or(300, |count| count.parse().unwrap())
}

#[test]
fn damaged_input_is_accepted_or_refused() {
    for reader in READERS {
        let check = || {
            let seeds = (reader.seeds)().unwrap();
            let accepted = seeds.iter().filter(|seed| (reader.read)(seed)).count();
            // Some test programs are invalid on purpose.
            assert!(2 * accepted > seeds.len(), "only {accepted} of {} seeds are accepted", seeds.len());
            let damaged = (0..damages()).zip(seeds.iter().cycle()).map(|(number, seed)| damage_bytes(seed, number));
            assert_ne!(damaged.filter(|bytes| !(reader.read)(bytes)).count(), 0, "no damage was noticed");
        };
        let thread = std::thread::Builder::new().name(reader.name.into()).stack_size(STACK_BYTES);
        thread.spawn(check).unwrap().join().unwrap();
    }
}
