//! Seeded damage to files, for testing what reads them.

use fastrand::Rng;

/// Cuts the file short, or changes a few bytes: to small steps, edge values, or copies of others.
pub fn damage_bytes(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (Rng::with_seed(seed), original.to_vec());
    if random.u8(..20) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
        return bytes;
    }
    for _ in 0..1 << random.u8(..5) {
        // Padding is not worth a change.
        let at = std::iter::repeat_with(|| random.usize(..bytes.len())).take(3).find(|&at| bytes[at] != 0);
        let at = at.unwrap_or_else(|| random.usize(..bytes.len()));
        bytes[at] = match random.u8(..5) {
            0 => bytes[at] ^ 1 << random.u8(..8),
            1 => bytes[at].wrapping_add_signed(random.i8(-4..=4)),
            2 => [0, 1, 0x7F, 0x80, 0xFF][random.usize(..5)],
            3 => bytes[random.usize(..bytes.len())],
            _ => random.u8(..),
        };
    }
    bytes
}

/// Deletes, repeats, swaps and replaces a few words or lines.
pub fn damage_text(original: &str, seed: u64) -> String {
    const ODD: [&str; 14] =
        ["-1 ", "0xFFFFFFFF ", "65536 ", "'", "\"", "é", "{", "}", "/*", "\\", "[", "<", "#ifdef ", ".typedef "];
    let mut random = Rng::with_seed(seed);
    let separators: &[char] = if random.bool() { &['\n'] } else { &['\n', ' ', '(', ')', ':', '[', '<', ','] };
    let mut pieces: Vec<&str> = original.split_inclusive(separators).collect();
    for _ in 0..1 << random.u8(..3) {
        let (at, other) = (random.usize(..pieces.len()), random.usize(..pieces.len()));
        match random.u8(..5) {
            0 => pieces[at] = "",
            1 => pieces.insert(at, pieces[other]),
            2 => pieces.swap(at, other),
            3 => pieces[at] = pieces[other],
            _ => pieces[at] = ODD[random.usize(..ODD.len())],
        }
    }
    pieces.concat()
}
