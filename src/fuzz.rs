//! Seeded damage for the tests of the parsers.

/// Copies of `seed` with bytes changed, repeated, moved and cut. `PTX_LINK_FUZZ` sets how many.
pub fn mutations(seed: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let count = std::env::var("PTX_LINK_FUZZ").map_or(3000, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |_| {
        let mut bytes = seed.to_vec();
        for _ in 0..random.usize(1..5) {
            if bytes.is_empty() {
                break;
            }
            let at = random.usize(..bytes.len());
            let end = (at + random.usize(1..24)).min(bytes.len());
            match random.u8(..6) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] ^= 1 << random.u8(..8),
                2 => bytes.truncate(end),
                3 => drop(bytes.drain(at..end)),
                4 => bytes[at] = seed[random.usize(..seed.len())],
                _ => {
                    let (piece, to) = (bytes[at..end].to_vec(), random.usize(..bytes.len()));
                    bytes.splice(to..to, piece);
                }
            }
        }
        bytes
    })
}
