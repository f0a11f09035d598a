//! Each allocation, read and write fails in turn, in the calls that name no file.

use std::io::{Read, Write};

use batchwire::align::Alignment;
use batchwire::pool::Pool;
use batchwire::replay::{
    AddOptions, ReplayBuffer, ReplayError, ReplayOptions, SequenceOptions, TransitionOptions,
};
use batchwire::rllib::{self, PayloadError};
use batchwire::stats::{self, Kind, Logger, Stat, StatsOptions};
use batchwire::stream::{Mode, Reader, StreamError, Writer};
use batchwire::{ArrayView, Axis, Batch, DType, Packer, Storage, lz4, pack, text, unpack};

use crate::fault::{Flaky, MEMORY, READING, WRITING, sparing, sweep};
use crate::samples::{NOISE, logger, rows};

#[test]
fn packing_fails_cleanly_and_the_packer_goes_on() {
    let (value, packet) = (rows(0), Packer::new().pack(&rows(0)).unwrap().to_vec());
    sweep(MEMORY, |trial| {
        let mut packer = Packer::new();
        let same = trial.run(|| packer.pack(&value).map(|packed| packed == packet));
        assert!(same != Some(false) && packer.pack(&value).unwrap() == packet);
    });
    let named: Vec<_> =
        (0..600).map(|at| (at.to_string(), ArrayView::vector(&[1u8; 99]))).collect();
    let packet = pack(&named).unwrap();
    sweep(MEMORY, |trial| assert!(trial.run(|| pack(&named)).is_none_or(|new| new == packet)));
}

#[test]
fn a_batch_that_cannot_be_filled_is_empty_and_goes_on() {
    let (value, pool) = (rows(0), Pool::default());
    let packet = pack(&value).unwrap();
    let small = pack(&ArrayView::vector(&[1u8])).unwrap();
    sweep(MEMORY, |trial| {
        let mut batch = unpack(&small).unwrap();
        if trial.run(|| batch.unpack(&packet)).is_none() {
            assert_eq!(batch.schema().field_count(), 0);
            batch.unpack(&packet).unwrap();
        }
        assert!(batch.nested() == value);
    });
    sweep(MEMORY, |trial| {
        let mut batch = unpack(&small).unwrap();
        match trial.run(|| batch.copy_from(&value)) {
            Some(()) => assert!(batch.nested() == value),
            None => assert_eq!(batch.schema().field_count(), 0),
        }
    });
    sweep(MEMORY, |trial| {
        pool.clear();
        let mut batch = Batch::with_storage(pool.empty_block());
        assert!(trial.run(|| batch.unpack(&packet)).is_none() || batch.nested() == value);
    });
}

#[test]
fn joining_fails_cleanly_on_either_axis_and_with_threads() {
    let frames = &NOISE[..48_000];
    let packet = pack(&ArrayView::new(frames, &[1, 1, 48_000]).unwrap()).unwrap();
    let joined = frames.repeat(200);
    for (axis, threads) in [(Axis::Rows, 1), (Axis::Rows, 2), (Axis::TimeMajor, 1)] {
        sweep(MEMORY, |trial| {
            let mut batch = Batch::new().with_axis(axis).with_threads(threads);
            match trial.run(|| batch.concat([&packet; 200])) {
                Some(()) => assert!(batch.slice::<u8>(0).unwrap() == joined),
                None => assert_eq!(batch.schema().field_count(), 0),
            }
        });
    }
}

#[test]
fn a_pool_that_is_refused_memory_goes_on() {
    sweep(MEMORY, |trial| {
        let pool = Pool::default();
        let take = || pool.take(100_000, Alignment::DEFAULT);
        let block = trial.run(take).unwrap_or_else(|| take().unwrap());
        assert!(block.bytes() == [0; 100_000] && pool.counters().allocated == 1);
    });
}

#[test]
fn a_stream_whose_writing_failed_is_never_taken_for_whole() {
    let values = [0, 1, 2].map(rows);
    let refused = sweep(WRITING, |trial| {
        let mut bytes = Vec::with_capacity(1 << 20);
        let mut writer = Writer::whole(Flaky(&mut bytes)).unwrap();
        let finished = trial.run(|| {
            values.iter().try_for_each(|value| writer.write(value))?;
            writer.finish().map(drop)
        });
        let (mut reader, mut batch, mut count) = (Reader::new(&bytes[..]), Batch::new(), 0);
        let is_sound = loop {
            match reader.read_batch(&mut batch) {
                Ok(Some(_)) => assert!(batch.nested() == values[count]),
                last => break last.is_ok(),
            }
            count += 1;
        };
        // If only the flush failed it is whole, and if nothing was written it is no stream yet.
        assert!(if is_sound { count == 3 || bytes.is_empty() } else { finished.is_none() });
        assert!(finished.is_none() || count == 3);
    });
    assert_eq!(refused, ["allocate", "flush", "write"].into());
}

#[test]
fn a_recording_loses_nothing_if_a_failed_write_is_made_again() {
    let values = [0, 1, 2].map(rows);
    sweep(WRITING, |trial| {
        let mut bytes = Vec::with_capacity(1 << 20);
        let (mut writer, mut done) = (Writer::recording(Flaky(&mut bytes)).unwrap(), 0);
        trial.run(|| values.iter().try_for_each(|value| writer.write(value).map(|()| done += 1)));
        values[done..].iter().for_each(|value| writer.write(value).unwrap());
        let (mut reader, mut batch) =
            (Reader::new(&bytes[..]).with_mode(Mode::Salvage), Batch::new());
        for value in &values {
            assert!(reader.read_batch(&mut batch).unwrap().is_some() && batch.nested() == *value);
        }
        assert!(reader.next_packet().unwrap().is_none());
    });
}

#[test]
fn a_reader_gives_every_row_or_the_cause_and_goes_on_after_a_failed_read() {
    let values = [0, 1, 2, 3].map(rows);
    let mut writer = Writer::recording(Vec::new()).unwrap().with_schema_interval(2);
    values.iter().for_each(|value| writer.write(value).unwrap());
    let bytes = writer.finish().unwrap();
    let first_len = Reader::new(&bytes[..]).next_packet().unwrap().unwrap().bytes().len();
    let batches = values.each_ref().map(|value| unpack(&pack(value).unwrap()).unwrap());
    // A reader that joins late has to hold a packet until its schema comes.
    for (mode, first) in [(Mode::Strict, 0), (Mode::Salvage, 0), (Mode::Salvage, 1)] {
        for faults in [MEMORY, &READING[1..]] {
            sweep(faults, |trial| {
                let mut reader = Reader::new(Flaky(&bytes[first * first_len..])).with_mode(mode);
                let (mut batch, mut next) = (Batch::new(), first);
                let mut read = || {
                    while reader.read_batch(&mut batch)?.is_some() {
                        assert!(batch.bytes() == batches[next].bytes());
                        next += 1;
                    }
                    Ok::<_, StreamError>(next)
                };
                match trial.run(&mut read) {
                    None if faults == MEMORY => {}
                    None => assert_eq!(read().unwrap(), 4),
                    Some(count) => assert_eq!(count, 4),
                }
            });
        }
    }
}

#[test]
fn a_reader_of_many_sources_gives_every_packet_or_the_cause() {
    let record = |source| {
        let mut writer = Writer::recording(Vec::new()).unwrap().with_source(source);
        (0..2).for_each(|_| writer.write(&ArrayView::vector(&[1u8])).unwrap());
        writer.finish().unwrap()
    };
    let bytes: Vec<u8> = (0..400).flat_map(record).collect();
    for mode in [Mode::Strict, Mode::Salvage] {
        sweep(MEMORY, |trial| {
            let mut reader = Reader::new(&bytes[..]).with_mode(mode);
            let read = trial.run(|| {
                while reader.next_packet()?.is_some() {}
                Ok::<_, StreamError>(reader.report().packets)
            });
            assert!(read.is_none_or(|packets| packets == 800));
        });
    }
}

#[test]
fn the_text_form_fails_cleanly() {
    let packet = pack(&ArrayView::vector(&NOISE[..50_000])).unwrap();
    let line = text::encode(&packet).unwrap();
    sweep(MEMORY, |trial| {
        assert!(trial.run(|| text::encode(&packet)).is_none_or(|new| new == line))
    });
    for spelled in [line.clone(), line.replace('A', "A\n")] {
        sweep(MEMORY, |trial| {
            assert!(trial.run(|| text::decode(&spelled)).is_none_or(|bytes| bytes == packet));
        });
    }
    sweep(MEMORY, |trial| {
        let array = trial.run(|| rllib::unpack(&line));
        assert!(array.is_none_or(|array| array.view().bytes() == &NOISE[..50_000]));
    });
}

#[test]
fn writing_a_payload_fails_cleanly() {
    let array = ArrayView::vector(&NOISE[..200_000]);
    let payload = rllib::pack(array).unwrap();
    assert!(rllib::unpack(&payload).unwrap().view() == array);
    sweep(MEMORY, |trial| {
        assert!(trial.run(|| rllib::pack(array)).is_none_or(|new| new == payload))
    });
    sweep(WRITING, |trial| {
        let mut text = Vec::with_capacity(1 << 20);
        let written = trial.run(|| {
            let mut writer = rllib::Writer::new(Flaky(&mut text), DType::U8, array.shape())?;
            array.bytes().chunks(30_000).try_for_each(|chunk| writer.write_all(chunk))?;
            writer.finish().map(drop)
        });
        assert!(if written.is_some() {
            text == payload.as_bytes()
        } else {
            rllib::unpack(&text).is_err()
        });
    });
}

#[test]
fn reading_a_payload_fails_cleanly() {
    let ours = rllib::pack(ArrayView::vector(&NOISE[..200_000])).unwrap();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/data/rllib-packed");
    let linked = std::fs::read(format!("{folder}/np2-p5-u8-linked-blocks.b64")).unwrap();
    for payload in [ours.into_bytes(), linked, old_pickle_of_turned_big_endian_elements()] {
        let array = rllib::unpack(&payload).unwrap();
        sweep(MEMORY, |trial| {
            assert!(
                trial.run(|| rllib::unpack(&payload)).is_none_or(|new| new.view() == array.view())
            );
        });
    }
}

#[test]
fn streaming_a_payload_through_temporary_files_fails_cleanly() {
    let payload = old_pickle_of_turned_big_endian_elements();
    let turned = |at: usize| NOISE[2 * (at / 2 % 250 * 250 + at / 2 / 250) + 1 - at % 2];
    let expected: Vec<u8> = (0..2 * 250 * 250).map(turned).collect();
    sweep(WRITING, |trial| {
        let mut elements = vec![0; expected.len()];
        let mut read = || {
            let mut reader = rllib::Reader::new(Flaky(&payload[..]))?;
            reader.read_exact(&mut elements).map_err(PayloadError::from)
        };
        assert!(sparing(64 << 10, || trial.run(&mut read)).is_none() || elements == expected);
    });
}

/// A payload of `>u2` in Fortran order at protocol 2, where bytes are spelled as text.
fn old_pickle_of_turned_big_endian_elements() -> Vec<u8> {
    let sized =
        |text: &str| [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
    let bytes =
        |text| [b"c_codecs\nencode\n", &sized(text)[..], &sized("latin1"), b"\x86R"].concat();
    let data: String = NOISE[..2 * 250 * 250].iter().map(|&byte| char::from(byte)).collect();
    let pickle = [
        &b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85"[..],
        &bytes("b"),
        b"\x87R(K\x01K\xfaK\xfa\x86cnumpy\ndtype\n",
        &sized("u2"),
        b"\x89\x88\x87R(K\x03",
        &sized(">"),
        b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x88",
        &bytes(&data),
        b"tb.",
    ];
    let (pickle, options) =
        (pickle.concat(), lz4::FrameOptions::new().with_block_size(lz4::BlockSize::MiB1));
    let mut frame = vec![0; lz4::frame_bound(pickle.len(), &options)];
    let len = lz4::compress(&pickle, &options, &mut frame).unwrap();
    text::encode(&frame[..len]).unwrap().into_bytes()
}

#[test]
fn a_stat_that_is_refused_memory_keeps_its_values() {
    let numbers: Vec<f64> = (0..3000).map(f64::from).collect();
    let windowed = StatsOptions::new(Kind::Min).with_window(5000);
    sweep(MEMORY, |trial| drop(trial.run(|| Stat::new(windowed)?.empty_copy())));
    for kind in [Kind::Percentiles, Kind::ItemSeries] {
        let filled = || {
            let mut stat = Stat::new(kind).unwrap();
            stat.push_slice(&numbers).unwrap();
            stat
        };
        let parts = [filled().ship().unwrap()];
        sweep(MEMORY, |trial| {
            let mut stat = filled();
            let pushed = trial.run(|| stat.push_slice(&numbers));
            assert_eq!(stat.len(), pushed.map_or(3000, |()| 6000));
        });
        sweep(MEMORY, |trial| {
            let mut stat = filled();
            let merged = trial.run(|| stat.merge(&parts));
            assert_eq!(stat.len(), merged.map_or(3000, |()| 6000));
        });
        sweep(MEMORY, |trial| {
            let mut stat = filled();
            let shipped = trial.run(|| stat.ship());
            assert_eq!(stat.len(), shipped.map_or(3000, |_| 0));
        });
        let state = serde_json::to_string(&filled()).unwrap();
        sweep(MEMORY, |trial| {
            let restored = trial.run(|| serde_json::from_str::<Stat>(&state));
            assert!(restored.is_none_or(|stat| stat.peek() == filled().peek()));
        });
    }
}

#[test]
fn a_report_that_cannot_be_made_or_merged_loses_no_value() {
    let expected = logger(1.0).compile();
    sweep(MEMORY, |trial| {
        let (worker, root) = (logger(1.0), Logger::root());
        let report = trial.run(|| worker.report()).unwrap_or_else(|| worker.report().unwrap());
        root.aggregate([report]).unwrap();
        assert!(root.compile() == expected);
    });
    let report = logger(1.0).report().unwrap();
    sweep(MEMORY, |trial| {
        let root = Logger::root();
        if trial.run(|| root.aggregate([&report])).is_none() {
            assert_eq!(root.compile(), stats::Value::Map(Vec::new()));
            assert_eq!(root.aggregate([&report]).unwrap(), 1);
        }
        assert!(root.compile() == expected);
    });
}

#[test]
fn many_reports_are_merged_all_or_none() {
    let report = |_| {
        let worker = Logger::worker();
        worker.log("sum", Kind::Sum, 1).unwrap();
        worker.report().unwrap()
    };
    let (reports, counted) = (Vec::from_iter((0..400).map(report)), Logger::root());
    sweep(MEMORY, |trial| {
        let root = Logger::root();
        let merged = trial.run(|| root.aggregate(&reports)).unwrap_or(0);
        assert_eq!(merged + root.aggregate(&reports).unwrap(), 400);
        assert_eq!(root.peek("sum").unwrap().as_f64(), Some(400.0));
    });
    counted.aggregate(&reports).unwrap();
    let state = serde_json::to_string(&counted).unwrap();
    sweep(MEMORY, |trial| {
        let restored = trial.run(|| serde_json::from_str::<Logger>(&state));
        assert!(restored.is_none_or(|root| root.aggregate(&reports).unwrap() == 0));
    });
}

#[test]
fn a_replay_buffer_that_is_refused_memory_keeps_the_rows_so_far_and_goes_on() {
    let value = rows(0);
    let expected = unpack(&pack(&value).unwrap()).unwrap();
    let assert_holds = |buffer: &ReplayBuffer, id: u64, row: usize| {
        let mut batch = Batch::new();
        buffer.get(&[id], &mut batch).unwrap();
        for ((_, found), (_, all)) in batch.view().arrays().zip(expected.view().arrays()) {
            assert!(found.bytes() == all.bytes().chunks(all.bytes().len() / 8).nth(row).unwrap());
        }
    };
    let new = || ReplayBuffer::new(4 << 20, ReplayOptions::new().with_seed(1)).unwrap();
    sweep(MEMORY, |trial| {
        let buffer = new();
        assert!(trial.run(|| buffer.extend(&value)).is_none_or(|ids| ids == (0..8)));
        let (kept, later) = (buffer.ids(), buffer.extend(&value).unwrap());
        kept.zip(0..).chain(later.zip(0..)).for_each(|(id, row)| assert_holds(&buffer, id, row));
    });
    let row = value.map(|all| {
        ArrayView::new(&all.bytes()[..all.bytes().len() / 8], &all.shape()[1..]).unwrap()
    });
    sweep(MEMORY, |trial| {
        let buffer = new();
        let id = trial.run(|| buffer.add(&row)).unwrap_or_else(|| buffer.add(&row).unwrap());
        assert_eq!(buffer.ids(), 0..1);
        assert_holds(&buffer, id, 0);
    });
}

#[test]
fn streams_updates_transitions_and_sequences_that_are_refused_memory_go_on() {
    let (streams, numbers) =
        (Vec::from_iter((0..1200).map(|row| row % 600)), Vec::from_iter(0..1200u64));
    let states = |seed: usize| ArrayView::new(&NOISE[seed..][..1200 * 64], &[1200, 64]).unwrap();
    let rows = [("reward", ArrayView::vector(&numbers)), ("state", states(0))];
    let add = |buffer: &ReplayBuffer| {
        let rest = rows.map(|(name, all)| (name, all.slice_rows(buffer.len()..1200).unwrap()));
        buffer.extend_with(&rest, &AddOptions::new().with_streams(&streams[buffer.len()..]))
    };
    // The last of these leaves most planes stale.
    let update = |buffer: &ReplayBuffer| {
        (1..4).try_for_each(|seed| buffer.update(&numbers, &[("state", states(seed))]))
    };
    let two_steps = TransitionOptions::new().with_n_step(2).with_from_last(["state"]);
    let whole = SequenceOptions::new().with_whole(true);
    type Call<'a> = &'a mut dyn FnMut() -> Result<(), ReplayError>;
    let run = |attempt: &mut dyn FnMut(Call<'_>)| {
        let buffer = ReplayBuffer::new(2 << 20, ReplayOptions::new().with_seed(1)).unwrap();
        let (mut transitions, mut sequences) = (Batch::new(), Batch::new());
        attempt(&mut || add(&buffer).map(drop));
        attempt(&mut || update(&buffer));
        attempt(&mut || buffer.sample_transitions(1100, &two_steps, &mut transitions).map(drop));
        attempt(&mut || buffer.sample_sequences(1100, 2, &whole, &mut sequences).map(drop));
        [transitions, sequences].map(|batch| pack(&batch).unwrap())
    };
    let expected = run(&mut |call| call().unwrap());
    for refused in 0..4 {
        sweep(MEMORY, |trial| {
            let mut calls = 0..;
            let found = run(&mut |call| {
                if calls.next() != Some(refused) || trial.run(&mut *call).is_none() {
                    call().unwrap();
                }
            });
            assert!(found == expected);
        });
    }
}

#[test]
fn a_sample_that_is_refused_memory_draws_nothing() {
    let new = || {
        let buffer = ReplayBuffer::new(4 << 20, ReplayOptions::new().with_seed(1)).unwrap();
        let small = |at| (format!("{at}"), ArrayView::vector(&NOISE[..8]));
        let frames = ("obs".into(), ArrayView::new(&NOISE[..8 * 768], &[8, 16, 16, 3]).unwrap());
        buffer.extend(&(0..600).map(small).chain([frames]).collect::<Vec<_>>()).unwrap();
        buffer
    };
    let (mut uniform, mut weighted) = (Batch::new(), Batch::new());
    new().sample(2100, &mut uniform).unwrap();
    new().sample_prioritized(2100, 1.0, &mut weighted).unwrap();
    sweep(MEMORY, |trial| {
        let (buffer, mut batch) = (new(), Batch::new());
        if trial.run(|| buffer.sample(2100, &mut batch)).is_none() {
            buffer.sample(2100, &mut batch).unwrap();
        }
        assert!(batch.nested() == uniform.nested());
    });
    sweep(MEMORY, |trial| {
        let (buffer, mut batch) = (new(), Batch::new());
        if trial.run(|| buffer.sample_prioritized(2100, 1.0, &mut batch)).is_none() {
            buffer.sample_prioritized(2100, 1.0, &mut batch).unwrap();
        }
        assert!(batch.nested() == weighted.nested());
    });
}
