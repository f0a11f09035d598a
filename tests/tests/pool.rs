//! The pool of aligned blocks.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use batchwire::align::Alignment;
use batchwire::dealloc::{Service, ServiceOptions, Tracked};
use batchwire::pool::{Pool, PoolOptions, PooledBlock};
use batchwire::{ArrayView, Batch, Device, ErrorKind, Storage, pack};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const LONG: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;

fn capped(max_bytes: usize) -> PoolOptions {
    PoolOptions::new()
        .with_max_bytes(max_bytes)
        .with_max_idle(Duration::MAX)
        .with_background_wipe_bytes(MIB)
}

fn take(pool: &Pool, len: usize) -> PooledBlock {
    pool.take(len, Alignment::DEFAULT).unwrap()
}

fn address(block: &PooledBlock) -> usize {
    block.bytes().as_ptr().addr()
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(4096).all(|chunk| chunk == &[0; 4096][..chunk.len()])
}

#[test]
fn a_block_serves_every_size_of_its_class_and_no_other() {
    let pool = Pool::default();
    let first = address(&take(&pool, 4097));
    assert_eq!(pool.counters().kept_bytes, 5120);
    assert_eq!(address(&take(&pool, 5120)), first);
    assert_eq!(pool.counters().allocated, 1);
    drop((take(&pool, 4096), take(&pool, 5121)));
    assert_eq!(pool.counters().allocated, 3);
}

#[test]
fn a_block_is_at_most_a_quarter_larger_than_asked() {
    let pool = Pool::default();
    for len in (256..100_000).step_by(97) {
        drop(take(&pool, len));
        assert!((len..=len + len / 4).contains(&pool.clear()), "{len}");
    }
}

#[test]
fn blocks_are_aligned_and_never_show_old_contents_on_any_thread() {
    let service = Service::start(ServiceOptions::new()).unwrap();
    let pool = Pool::with_service(capped(6 * MIB), &service).unwrap();
    let user = |seed| {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut blocks = [pool.empty_block(), pool.empty_block()];
        for _ in 0..150 {
            let base = [0, 4096, MIB][rng.random_range(0..3)];
            let len = base + rng.random_range(0..=base / 4 + 1);
            let align = Alignment::new([1, 64, 4096][rng.random_range(0..3)]).unwrap();
            let block = &mut blocks[rng.random_range(0..2)];
            let mut own = 0;
            if rng.random() {
                *block = pool.take(len, align).unwrap();
                assert_eq!(block.bytes().len(), len);
            } else {
                // Growing may keep what this block held, and nothing else.
                block.bytes_mut().fill(0);
                own = block.bytes().len();
                block.grow(len, align).unwrap();
            }
            assert!((len..=len.max(own)).contains(&block.bytes().len()));
            assert!(align.is_aligned(block.bytes()) && is_zero(block.bytes()));
            block.bytes_mut().fill(0xaa);
            assert!(pool.counters().kept_bytes <= 6 * MIB);
        }
    };
    thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || user(seed))));
    assert!(pool.counters().reused > 50, "{pool:?}");
}

#[test]
fn the_cap_pushes_out_the_block_that_has_been_idle_longest() {
    let seconds = AtomicU64::new(0);
    let clock = move || Duration::from_secs(seconds.fetch_add(1, SeqCst));
    let pool = Pool::with_clock(capped(7000), clock);
    for len in [2048, 1024, 3072, 1536, 8192] {
        drop(take(&pool, len));
    }
    assert_eq!(pool.counters().kept_bytes, 1024 + 3072 + 1536);
}

#[test]
fn a_trim_frees_only_blocks_that_have_been_idle_for_too_long() {
    let seconds = Arc::new(AtomicU64::new(0));
    let time = Arc::clone(&seconds);
    let pool =
        Pool::with_clock(PoolOptions::default(), move || Duration::from_secs(time.load(SeqCst)));
    drop((take(&pool, 1024), take(&pool, 1024), take(&pool, 4096)));
    seconds.store(10, SeqCst);
    assert_eq!(pool.trim(), 0);
    drop(take(&pool, 1024));
    seconds.store(11, SeqCst);
    assert_eq!(pool.trim(), 1024 + 4096);
    assert_eq!((pool.counters().kept_blocks, pool.clear()), (1, 1024));
}

#[test]
fn a_service_trims_an_idle_pool_and_frees_its_blocks() {
    let service = Service::start(ServiceOptions::new()).unwrap();
    let options = PoolOptions::new().with_max_idle(Duration::from_millis(1));
    let pool = Pool::with_service(options, &service).unwrap();
    drop(take(&pool, MIB));
    let start = Instant::now();
    while service.counters(Device::Host).unwrap().freed.bytes != MIB as u64 {
        assert!(start.elapsed() < LONG);
        thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(pool.counters().kept_bytes, 0);
}

#[test]
fn a_loop_needs_one_spare_block_and_none_if_the_cap_has_no_room_for_it() {
    let service = Service::start(ServiceOptions::new()).unwrap();
    for (held, cap, most) in [(1, 100, 2), (3, 100, 4), (1, 1, 1), (3, 3, 3)] {
        let pool = Pool::with_service(capped(cap * MIB), &service).unwrap();
        for _ in 0..100 {
            drop(Vec::from_iter((0..held).map(|_| take(&pool, MIB))));
        }
        assert!(pool.counters().allocated <= most, "{held} held: {pool:?}");
    }
}

#[test]
fn past_the_services_bound_an_allocation_times_out_but_reuse_goes_on() {
    let options =
        ServiceOptions::new().with_max_pending_items(0).with_timeout(Duration::from_millis(10));
    let service = Service::start(options).unwrap();
    let pool = Pool::with_service(capped(10 * MIB), &service).unwrap();
    let mut block = take(&pool, 1024);
    block.bytes_mut().fill(7);
    let large = take(&pool, MIB);

    let ready = Arc::new(AtomicBool::new(false));
    let (stuck, flag) = (service.track(vec![0u8; 5]).unwrap(), Arc::clone(&ready));
    Tracked::add_fence(&stuck, move || flag.load(SeqCst));
    drop((stuck, large));
    drop(take(&pool, MIB));
    let error = block.grow(4096, Alignment::DEFAULT).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FreesPending { items: 1, bytes: 5 });
    assert_eq!(block.bytes(), [7; 1024]);

    ready.store(true, SeqCst);
    service.flush(LONG).unwrap();
    block.grow(4096, Alignment::DEFAULT).unwrap();
}

#[test]
fn past_the_services_bound_a_kept_block_is_lent_at_once_though_its_wiper_has_not_come() {
    let service =
        Service::start(ServiceOptions::new().with_max_pending_items(0).with_timeout(Duration::MAX))
            .unwrap();
    let pool = Pool::with_service(capped(10 * MIB), &service).unwrap();
    let mut block = take(&pool, MIB);
    block.bytes_mut().fill(7);

    // Each of these takes up one of the two threads until its sender goes.
    let blockers = [0, 1].map(|_| service.track(vec![0u8]).unwrap()).map(|item| {
        let ((begin, begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        Tracked::add_fence(&item, move || begin.send(()).is_ok() && released.recv().is_err());
        drop(item);
        begun.recv_timeout(LONG).unwrap();
        release
    });
    drop(block);
    let (same, (lend, lent)) = (pool.clone(), mpsc::channel());
    thread::spawn(move || lend.send(take(&same, MIB)));
    assert!(is_zero(lent.recv_timeout(LONG).expect("it waits for room").bytes()));
    assert_eq!(pool.counters().allocated, 1);
    drop(blockers);
}

#[test]
fn an_allocation_that_has_waited_for_the_pools_own_blocks_reuses_one() {
    let service =
        Service::start(ServiceOptions::new().with_max_pending_items(0).with_timeout(LONG)).unwrap();
    let pool = Pool::with_service(capped(MIB), &service).unwrap();
    for _ in 0..5 {
        let block = service.track(take(&pool, 4096)).unwrap();
        let start = Instant::now();
        Tracked::add_fence(&block, move || start.elapsed() > Duration::from_millis(5));
    }
    assert_eq!(pool.counters().allocated, 1);
}

#[test]
fn packets_decode_into_the_same_two_blocks_and_a_damaged_one_loses_neither() {
    let service = Service::start(ServiceOptions::new()).unwrap();
    let pool = Pool::with_service(capped(10 * MIB), &service).unwrap();
    for step in 0..50 {
        let values = vec![step; 150_000 + step as usize];
        let mut packet = pack(&[("obs", ArrayView::vector::<u32>(&values))]).unwrap();
        let mut batch = Batch::with_storage(pool.empty_block());
        batch.concat([&packet, &packet]).unwrap();
        assert_eq!(batch.slice::<u32>("obs").unwrap(), values.repeat(2));
        assert!(Alignment::DEFAULT.is_aligned(batch.bytes()));
        let middle = packet.len() / 2;
        packet[middle] ^= 1;
        assert!(batch.unpack(&packet).is_err());
    }
    let counters = pool.counters();
    assert!(counters.allocated <= 2 && counters.kept_blocks as u64 == counters.allocated);
}

#[test]
fn a_tracked_batch_is_not_reused_until_its_fence_is_ready() {
    let (service, pool) = (Service::start(ServiceOptions::new()).unwrap(), Pool::default());
    let batch = service.track(Batch::with_storage(take(&pool, 4096))).unwrap();
    let ready = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&ready);
    Tracked::add_fence(&batch, move || flag.load(SeqCst));
    drop(batch);
    assert!(service.flush(Duration::from_millis(20)).is_err());
    assert_eq!(service.counters(Device::Host).unwrap().pending.bytes, 4096);
    assert_eq!(pool.counters().kept_blocks, 0);
    ready.store(true, SeqCst);
    service.flush(LONG).unwrap();
    assert_eq!(pool.counters().kept_blocks, 1);
}

#[test]
fn a_pool_and_its_blocks_outlive_the_service() {
    let service = Service::start(ServiceOptions::new()).unwrap();
    let pool = Pool::with_service(capped(MIB), &service).unwrap();
    let mut blocks = [take(&pool, MIB), take(&pool, MIB)];
    blocks.iter_mut().for_each(|block| block.bytes_mut().fill(1));
    drop((service, blocks));
    assert!(is_zero(take(&pool, MIB).bytes()));
    assert_eq!((pool.counters().allocated, pool.counters().kept_blocks), (2, 1));
}

#[test]
fn an_impossible_size_is_an_error() {
    let pool = Pool::default();
    let kind = |len| pool.take(len, Alignment::DEFAULT).unwrap_err().kind();
    assert_eq!(kind(usize::MAX), ErrorKind::Overflow);
    assert!(matches!(kind(usize::MAX / 2), ErrorKind::OutOfMemory(_)));
}

#[test]
fn extending_a_block_keeps_its_contents_and_adds_only_zeros() {
    let pool = Pool::default();
    take(&pool, 5120).bytes_mut().fill(0xaa);
    let (mut block, mut written) = (pool.empty_block(), 0);
    for len in [10, 200, 5, 4097, 5120, 100_000] {
        block.extend(len).unwrap();
        let (old, new) = block.bytes().split_at(written);
        assert!(old.iter().all(|&byte| byte == 7) && is_zero(new), "{len}");
        assert!(block.bytes().len() >= len && Alignment::DEFAULT.is_aligned(block.bytes()));
        block.bytes_mut().fill(7);
        written = block.bytes().len();
    }
    assert!(block.extend(usize::MAX).is_err());
    assert_eq!(block.bytes(), [7; 100_000]);
}
