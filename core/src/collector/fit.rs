//! Finds how many rows fit in a packet, by encoding it at a few lengths.

use super::Sender;

/// Writes a packet with as many of the given number of rows as fit, and returns how many did.
pub(super) type Fit = fn(&mut Sender<'_>, u32) -> u32;

/// Filters pack the steps after a first row in groups of this many, so a packet is usually full at a
/// count of one more than a multiple of it.
const GROUP: u32 = 8;

pub(super) fn most_rows(sender: &mut Sender<'_>, available: u32) -> u32 {
    search(sender.latest_rows.into(), available, |count| sender.write(count))
}

/// Calls `write` with counts up to `max`, starting near `guess`. Returns a count that fits while
/// one more does not. The last call to `write` is with that count. A count of 0 is assumed to fit.
fn search(guess: u32, max: u32, mut write: impl FnMut(u32) -> bool) -> u32 {
    // A steady signal takes two tries: one more row than last time fails, and the same number fits.
    let (mut fits, mut fails) = (0, max + 1);
    let (mut count, mut stride) = (max.min(guess + 1), 1);
    loop {
        let has_fitted = write(count) || count == 0;
        if has_fitted {
            fits = count
        } else {
            fails = count
        }
        if fails - fits == 1 {
            if has_fitted {
                return fits;
            }
            count = fits;
            continue;
        }
        // It gallops away from the guess, and bisects once there is a bound on each side.
        let half = (fails - fits) / 2;
        let aim = match has_fitted {
            true if fails > max => fits + stride.max(GROUP),
            false if fits == 0 => fails - stride.min(half),
            _ => fits + half,
        };
        let whole_groups = (aim - 1) / GROUP * GROUP + 1;
        count = match whole_groups > fits {
            true => whole_groups.min(fails - 1),
            false if fits % GROUP == 1 => fits + 1,
            false => aim,
        };
        stride = max.min(2 * stride.max(GROUP / 2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tries(guess: u32, max: u32, limit: u32) -> usize {
        let mut counts = std::vec::Vec::new();
        let found = search(guess, max, |count| {
            counts.push(count);
            count <= limit
        });
        assert_eq!((found, counts.last()), (limit.min(max), Some(&found)), "{guess} {max} {limit}");
        assert!(counts.iter().all(|&count| count <= max));
        counts.len()
    }

    #[test]
    fn the_most_rows_are_found_from_any_guess_in_few_tries() {
        for max in [0, 1, 2, 9, 70] {
            for guess in 0..80 {
                assert!((0..80).all(|limit| tries(guess, max, limit) <= 14));
            }
        }
        assert_eq!((tries(33, 64, 33), tries(64, 64, 99)), (2, 1));
        assert!(tries(0, 65_535, 60_000) < 40 && tries(65_535, 65_535, 3) < 40);
    }
}
