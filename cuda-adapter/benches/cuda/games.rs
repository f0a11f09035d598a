//! Recorded games, as packets in each layout.

use std::error::Error;
use std::path::Path;

use batchwire::stream::Reader;
use batchwire::{ArrayView, Batch, Filter, Packer};

const ROWS: usize = 32;
const SIDE: usize = 84;
const FRAME: usize = SIDE * SIDE;
const STACK: usize = 4;

/// One game in one layout.
pub struct Case {
    pub name: String,
    shape: &'static [usize],
    rows: Vec<u8>,
}

impl Case {
    /// Each game of `folder`, which `python/recordings.py` wrote, with enough rows for this many packets.
    pub fn all(folder: &Path, packets: usize) -> Result<Vec<Self>, Box<dyn Error>> {
        let listing =
            folder.read_dir().map_err(|error| format!("{}: {error}", folder.display()))?;
        let mut paths =
            listing.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "bwire"));
        paths.sort();
        let mut cases = Vec::new();
        for path in paths {
            let (mut reader, mut batch, mut frames) =
                (Reader::open(&path)?, Batch::new(), Vec::new());
            while reader.read_batch(&mut batch)?.is_some() {
                frames.extend_from_slice(batch.slice::<u8>("frame")?);
            }
            let stacks = || (0..packets * ROWS).map(|row| &frames[row * FRAME..][..STACK * FRAME]);
            let last = |stack: &[u8]| {
                Vec::from_iter((0..stack.len()).map(|at| stack[at % STACK * FRAME + at / STACK]))
            };
            let layouts: [(_, &[usize], _); 3] = [
                ("84x84", &[SIDE, SIDE], frames[..packets * ROWS * FRAME].to_vec()),
                ("4x84x84", &[STACK, SIDE, SIDE], Vec::from_iter(stacks()).concat()),
                ("84x84x4", &[SIDE, SIDE, STACK], stacks().flat_map(last).collect()),
            ];
            let game = path.file_stem().unwrap_or_default().display();
            cases.extend(layouts.map(|(name, shape, rows)| Self {
                name: format!("{game} {name}"),
                shape,
                rows,
            }));
        }
        if cases.is_empty() {
            Err(format!("{} has no recordings", folder.display()).into())
        } else {
            Ok(cases)
        }
    }

    /// Rows of the usual size that do not compress.
    pub fn noise(packets: usize) -> Self {
        use rand::{RngCore, SeedableRng};
        let mut rows = vec![0; packets * ROWS * STACK * FRAME];
        rand::rngs::SmallRng::seed_from_u64(1).fill_bytes(&mut rows);
        Self { name: "noise".into(), shape: &[STACK, SIDE, SIDE], rows }
    }

    /// Its first packets.
    pub fn packets(&self, count: usize, filter: Filter) -> Vec<Vec<u8>> {
        let (shape, mut packer) =
            ([&[ROWS], self.shape].concat(), Packer::new().with_filter(filter));
        let pack = |rows| packer.pack(&ArrayView::new(rows, &shape).unwrap()).unwrap().to_vec();
        self.rows.chunks(shape.iter().product()).take(count).map(pack).collect()
    }
}
