//! What deferred frees and the pool save the hot thread. Linux only: it reads `/proc`.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{fs, thread};

use batchwire::dealloc::{Deallocate, Service, ServiceOptions};
use batchwire::pool::{Pool, PoolOptions};
use batchwire::{ArrayView, Batch, BoxError, Device, Storage, pack};
use batchwire_benches::resident;
use batchwire_benches::table::{Table, Target, figure};
use batchwire_benches::timing::{interleaved, percentile};

const MIB: usize = 1 << 20;
const LONG: Duration = Duration::from_secs(60);

fn main() -> Result<(), BoxError> {
    let mut targets = Table::of_targets();
    println!("{}", drop_cost(&mut targets)?);
    println!("{}", steady_state(&mut targets)?);
    println!("{}", overload(&mut targets)?);
    println!("{targets}");
    Ok(())
}

/// A buffer with every page in memory.
fn touched(len: usize) -> Vec<u8> {
    let mut buffer = vec![0; len];
    buffer.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    black_box(buffer)
}

fn micros_to_drop<T>(value: T) -> f64 {
    let start = Instant::now();
    drop(black_box(value));
    start.elapsed().as_secs_f64() * 1e6
}

fn drop_cost(targets: &mut Table) -> Result<Table, BoxError> {
    let service = Service::start(ServiceOptions::new())?;
    let (mut inline, mut deferred) = (Vec::new(), Vec::new());
    for _ in 0..250 {
        inline.push(micros_to_drop(touched(64 * MIB)));
        // The threads have been asleep since the last round, so this pays for waking one.
        deferred.push(micros_to_drop(service.track(touched(64 * MIB))?));
        service.flush(LONG)?;
    }
    // Timing the whole iteration shows how much the background free slows the hot thread
    // afterwards.
    let turns = interleaved(&mut [&mut || drop(touched(64 * MIB)), &mut || {
        service.track(touched(64 * MIB)).expect("the frees keep up");
    }]);

    let mut table = Table::new([
        "dropping a touched 64 MiB buffer",
        "median, µs",
        "99th percentile, µs",
        "allocate, touch and drop, ms",
    ]);
    let mut row = |name: &str, samples: &mut [f64], turn: f64| {
        let (median, tail) = (percentile(samples, 50.0), percentile(samples, 99.0));
        table.row([name.into(), figure(median), figure(tail), figure(turn * 1e3)]);
        median
    };
    let inline = row("inline", &mut inline, turns[0]);
    let deferred = row("through the service", &mut deferred, turns[1]);
    targets.target("deferred / inline drop, median", Target::AtMost(0.05), deferred / inline);
    Ok(table)
}

/// 32 rows of 84x84x4 bytes: stripes, and a bar that moves. It decodes about as fast as memory can
/// be written, so the cost of getting that memory shows in full.
fn frames_packet() -> Result<Vec<u8>, BoxError> {
    let shape = [32, 84, 84, 4];
    let pixel = |index: usize| {
        let (row, y, x) = (index / (84 * 84 * 4), index / (84 * 4) % 84, index / 4 % 84);
        if (x + row + index % 4) % 84 < 8 && y / 4 == 10 { 200 } else { (y / 12) as u8 }
    };
    let frames: Vec<u8> = (0..shape.iter().product()).map(pixel).collect();
    Ok(pack(&[("obs", ArrayView::new(&frames, &shape)?)])?)
}

fn decode<S: Storage>(batch: &mut Batch<S>, packets: &[&[u8]]) {
    batch.concat(packets.iter().copied()).expect("the packets are good");
    black_box(batch.bytes());
}

fn steady_state(targets: &mut Table) -> Result<Table, BoxError> {
    const BATCHES: u32 = 50;
    let (service, packet) = (Service::start(ServiceOptions::new())?, frames_packet()?);
    let mut table = Table::new(["batch, MiB", "decoded into", "µs a batch", "page faults a batch"]);
    let (mut pool_faults, mut pool_allocations) = (0, 0);
    for count in [1, 4, 16, 64] {
        let packets = vec![&packet[..]; count];
        let pools = [Pool::default(), Pool::with_service(PoolOptions::default(), &service)?];
        let pooled = |pool: &Pool| decode(&mut Batch::with_storage(pool.empty_block()), &packets);
        let allocations = || pools.iter().map(|pool| pool.counters().allocated).sum::<u64>();
        let mut kept = Batch::new();
        let names = ["a new batch", "one batch, kept", "a pool", "a pool with a service"];
        let mut contenders: [&mut dyn FnMut(); 4] = [
            &mut || decode(&mut Batch::new(), &packets),
            &mut || decode(&mut kept, &packets),
            &mut || pooled(&pools[0]),
            &mut || pooled(&pools[1]),
        ];
        let times = interleaved(&mut contenders);

        let warm = allocations();
        let mib = figure((count * 32 * 84 * 84 * 4) as f64 / MIB as f64);
        for ((name, run), time) in names.into_iter().zip(contenders).zip(times) {
            let before = page_faults()?;
            (0..BATCHES).for_each(|_| run());
            service.flush(LONG)?;
            let faults = page_faults()? - before;
            pool_faults += if name.contains("pool") { faults } else { 0 };
            let per_batch = faults as f64 / f64::from(BATCHES);
            table.row([&mib, name, &figure(time * 1e6), &figure(per_batch)]);
        }
        pool_allocations += allocations() - warm;
    }
    let none = Target::AtMost(0.0);
    targets.target("blocks allocated in 400 pooled batches", none, pool_allocations as f64);
    targets.target("page faults in 400 pooled batches", none, pool_faults as f64);
    Ok(table)
}

/// The minor faults of the whole process, the service's threads included.
fn page_faults() -> Result<u64, BoxError> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let after_name = stat.rsplit_once(") ").ok_or("no name in /proc/self/stat")?.1;
    Ok(after_name.split(' ').nth(7).ok_or("/proc/self/stat is short")?.parse()?)
}

/// A buffer whose free takes a set time, as a device's or a remote store's may.
struct SlowToFree(Vec<u8>, Duration);

impl Deallocate for SlowToFree {
    fn device(&self) -> Device {
        Device::Host
    }

    fn size_in_bytes(&self) -> usize {
        self.0.len()
    }

    fn deallocate(self) -> Result<(), BoxError> {
        thread::sleep(self.1);
        Ok(())
    }
}

fn overload(targets: &mut Table) -> Result<Table, BoxError> {
    // Too large for the allocator to keep after a free, so resident memory is an accurate measure.
    const LEN: usize = 40 * MIB;
    const TURNS: usize = 48;
    let turn = interleaved(&mut [&mut || drop(touched(LEN))])[0];
    // Two threads, together twelve times slower than the loop, so that noise leaves it over ten.
    let free_time = Duration::from_secs_f64(24.0 * turn);

    let mut table = Table::new([
        "40 MiB buffers that are slow to free",
        "loop speed / free speed",
        "peak resident MiB, turns 1-12",
        "13-24",
        "25-36",
        "37-48",
    ]);
    for (name, bound) in [("bound of 128 MiB", 128 * MIB as u64), ("no bound", u64::MAX)] {
        let service = Service::start(ServiceOptions::new().with_max_pending_bytes(bound))?;
        let (mut peaks, mut turns) = ([0f64; 4], Vec::new());
        for turn in 0..TURNS {
            let start = Instant::now();
            let buffer = touched(LEN);
            turns.push(start.elapsed().as_secs_f64());
            let buffer = service.track(SlowToFree(buffer, free_time))?;
            let peak = &mut peaks[turn * 4 / TURNS];
            *peak = peak.max(resident::bytes() / MIB as f64);
            drop(buffer);
        }
        service.shutdown(LONG)?;
        let excess = free_time.as_secs_f64() / 2.0 / percentile(&mut turns, 50.0);
        table.row([name.into(), figure(excess)].into_iter().chain(peaks.map(figure)));
        if bound != u64::MAX {
            let measure = "resident memory under overload, last / first quarter";
            targets.target(measure, Target::AtMost(1.05), peaks[3] / peaks[0]);
        }
    }
    Ok(table)
}
