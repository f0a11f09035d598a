"""RLlib's recordings, made by the parts of its writers that work with no Ray process.

tests/cluster/test_rllib_training.py reads what the whole writers make.
"""

import base64
import gzip
import json
import pickle
import tracemalloc
import types
import warnings

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Limits, rllib
from rllib_samples import ACTIONS, SPACES, assert_has, episode_of, play, spaces, steps_of

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import lz4.frame
    import msgpack
    import msgpack_numpy
    import pyarrow as pa
    import pyarrow.parquet as pq
    import ray
    from ray.data._internal.arrow_block import ArrowBlockBuilder
    from ray.rllib.algorithms.bc import BCConfig
    from ray.rllib.offline import json_reader, json_writer, offline_prelearner
    from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner
    from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

# RLlib's and Ray Data's own code warns of its deprecations.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
IS_OLD_RAY = ray.__version__ == "2.47.1"
PAIR = spaces.Tuple([spaces.Discrete(9), spaces.Discrete(9)])


def recorded(space):
    first = episode_of(space, 3)
    second = play(first.cut(len_lookback_buffer=1), 4, seed=1, end="terminated")
    return [first, second, episode_of(space, 5, seed=2, end="truncated")]


def sample_batch(episode, **others):
    infos = np.array([{"note": "text"}] * len(episode))
    return SampleBatch(steps_of([episode]) | {"infos": infos} | others)


def write_json(folder, batches, compress=("obs", "new_obs"), **options):
    writer = json_writer.JsonWriter(str(folder), compress_columns=compress, **options)
    for batch in batches:
        writer.write(batch)
    writer.cur_file.close()
    return folder


def write_parquet(path, rows):
    """As Ray Data's `from_items(rows).write_parquet` does."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    pq.write_table(ArrowBlockBuilder._table_from_pydict(columns), path)
    return path


def step_rows(episodes, compress=()):
    runner = types.SimpleNamespace(_samples=[], output_compress_columns=compress, env=episodes[0])
    OfflineSingleAgentEnvRunner._map_episodes_to_data(runner, episodes)
    return runner._samples


def episode_rows(episodes):
    return [
        {"item": msgpack.packb(it.get_state(), default=msgpack_numpy.encode)} for it in episodes
    ]


def read(source, **options):
    """With every way to unpickle taken away."""
    with pytest.MonkeyPatch.context() as patch:
        for module in [pickle, ray.cloudpickle]:
            patch.setattr(module, "loads", None)
            patch.setattr(module, "load", None)
        return list(rllib.read_offline(source, **options))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def payload(value):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value))).decode()


@pytest.mark.parametrize("space", SPACES)
def test_the_old_stacks_json_is_read_exactly(space, tmp_path):
    episodes = recorded(space)
    batches = read(write_json(tmp_path, map(sample_batch, episodes)))
    assert_has(batches, steps_of(episodes))
    assert len(batches) == 3 and "infos" not in batches[0]


@pytest.mark.parametrize("space", [*SPACES.values(), PAIR], ids=[*SPACES, "pair"])
def test_json_that_is_not_compressed_gets_its_dtypes_from_the_space(space, tmp_path):
    import tree

    episodes = recorded(space)
    write_json(tmp_path, map(sample_batch, episodes), compress=())
    expected = steps_of(episodes)
    assert_has(read(tmp_path, observation_space=space, action_space=ACTIONS), expected)
    wide = {"i": np.int64, "u": np.int64, "f": np.float64, "b": bool}
    assert_has(
        read(tmp_path), tree.map_structure(lambda it: it.astype(wide[it.dtype.kind]), expected)
    )


def test_a_tuple_that_looks_like_an_array_in_one_batch_asks_for_the_space(tmp_path):
    episodes = [episode_of(PAIR, 3), episode_of(PAIR, 2)]
    write_json(tmp_path, map(sample_batch, episodes), compress=())
    with pytest.raises(ValueError, match="line 2: the column '(new_)?obs'.*observation_space="):
        read(tmp_path)
    assert_has(read(tmp_path, observation_space=PAIR), steps_of(episodes))


def test_rows_that_were_compressed_one_by_one_are_read(tmp_path):
    episodes = recorded("image")
    write_json(tmp_path, [sample_batch(it).compress() for it in episodes], compress=())
    assert_has(read(tmp_path), steps_of(episodes))


def test_a_folders_files_are_read_in_the_order_of_their_numbers(tmp_path):
    episodes = [episode_of("vector", 1, seed) for seed in range(12)]
    (tmp_path / "._output.json").write_bytes(b"\0\5")
    for number, episode in enumerate(episodes):
        line = json_writer._to_json(sample_batch(episode), ["obs", "new_obs"])
        # As an editor on Windows saves it.
        (tmp_path / f"output_{number}.json").write_bytes(f"\ufeff{line}\r\n\r\n".encode())
    assert_has(read(tmp_path), steps_of(episodes))
    assert_has(read([str(tmp_path / "output_3.json")]), steps_of(episodes[3:4]))


def test_each_recording_in_a_folder_is_read_once_whether_or_not_it_is_gzipped(tmp_path):
    episodes = [episode_of("vector", 2, seed) for seed in range(3)]
    lines = [json_writer._to_json(sample_batch(it), ["obs", "new_obs"]).encode() for it in episodes]
    folder = tmp_path / ".cache"
    (folder / ".ipynb_checkpoints").mkdir(parents=True)
    for name, content in {
        "0.json": lines[0],
        ".ipynb_checkpoints/0-checkpoint.json": lines[0],
        "1.json.gz": gzip.compress(lines[1]),
        "2.json": lines[2],
        "2.json.gz": gzip.compress(lines[2]),
    }.items():
        (folder / name).write_bytes(content)
    assert_has(read(folder), steps_of(episodes))


def test_a_recurrent_policys_columns_keep_a_row_for_each_sequence(tmp_path):
    states = {"seq_lens": np.array([3, 1]), "state_in_0": np.ones((2, 8))}
    write_json(tmp_path, [sample_batch(episode_of("vector", 4), **states)])
    assert_has(read(tmp_path), states)


def test_one_policy_of_several_is_chosen_by_name(tmp_path):
    left, right = episode_of("vector", 3), episode_of("dict", 2)
    batches = [
        {"left": sample_batch(left)},
        {"left": sample_batch(left), "right": sample_batch(right)},
    ]
    write_json(tmp_path, [MultiAgentBatch(it, 3) for it in batches])
    assert_has(read(tmp_path, policy="left"), steps_of([left, left]))
    assert_has(read(tmp_path, policy="right"), steps_of([right]))
    with pytest.raises(ValueError, match=r"policy= one of \['left', 'right'\]"):
        read(tmp_path)
    with pytest.raises(ValueError, match="no batch is of the policy 'up'"):
        read(tmp_path, policy="up")


def test_the_old_stacks_parquet_is_read(tmp_path):
    episodes = recorded("dict")
    rows = [json_writer._to_json_dict(sample_batch(it), ["obs", "new_obs"]) for it in episodes]
    assert_has(read(write_parquet(tmp_path / "a.parquet", rows)), steps_of(episodes))


def test_a_column_of_the_old_stacks_parquet_that_is_not_wanted_is_not_decoded(tmp_path):
    episode = episode_of("vector", 2)
    row = json_writer._to_json_dict(sample_batch(episode), ["obs"]) | {"own": Trap(tmp_path)}
    path = write_parquet(tmp_path / "a.parquet", [row])
    assert_has(read(path, columns=["obs"]), {"obs": steps_of([episode])["obs"]})


@pytest.mark.parametrize("compress", [(), ("obs", "actions")], ids=["plain", "compressed"])
@pytest.mark.parametrize("space", [*SPACES.values(), PAIR], ids=[*SPACES, "pair"])
def test_the_column_form_is_read_exactly(space, compress, tmp_path):
    episodes = recorded(space)
    path = write_parquet(tmp_path / "a.parquet", step_rows(episodes, compress))
    logits = np.concatenate([it.get_extra_model_outputs("logits") for it in episodes])
    expected = steps_of(episodes) | {"logits": logits, "eps_id": np.repeat([0, 1], [7, 5])}
    assert_has(read(path, observation_space=space), expected)
    # Arrow has no tuples, and Ray 2.47 writes the parts of a nested space as plain lists.
    if not (space is PAIR or (IS_OLD_RAY and hasattr(space, "spaces"))):
        assert_has(read(path), expected)
    assert not {"agent_id", "module_id"} & read(path)[0].keys()


def test_steps_as_lines_of_json_are_read(tmp_path):
    episodes = [episode_of("vector", 300, end="truncated")]
    rows = step_rows(episodes, ["obs"])
    lines = (json.dumps(row, default=lambda it: it.tolist()) for row in rows)
    (tmp_path / "a.json").write_text("\n".join(lines))
    assert_has(read(tmp_path), steps_of(episodes))


BOXES = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Tuple([spaces.Box(0, 9, (2, 2), np.uint8)]))


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize("space", [*SPACES.values(), BOXES], ids=[*SPACES, "boxes"])
def test_the_episode_form_is_read_exactly_without_its_lookback(space, as_arrays, tmp_path):
    if IS_OLD_RAY and hasattr(space, "spaces") and not (space is BOXES and as_arrays):
        pytest.skip("Ray 2.47 cannot write these episodes")
    episodes = recorded(space)
    logits = np.concatenate([it.get_extra_model_outputs("logits") for it in episodes])
    expected = steps_of(episodes) | {"logits": logits, "t": np.r_[:7, :5]}
    rows = episode_rows([it.to_numpy() if as_arrays else it for it in episodes])
    path = write_parquet(tmp_path / "a.parquet", rows)
    assert_has(read(path), expected | {"eps_id": np.repeat([0, 1], [7, 5])})
    assert read(path, columns=["infos"])[0]["infos"]["lives"].tolist() == [3, 0, 1]


def test_episodes_are_decoded_one_at_a_time(tmp_path):
    [row] = episode_rows([episode_of(spaces.Box(0, 255, (84, 84), np.uint8), 20)])
    path = write_parquet(tmp_path / "a.parquet", [row] * 50)
    assert len(read(path)) == 50
    tracemalloc.start()
    try:
        next(rllib.read_offline(path))
        assert tracemalloc.get_traced_memory()[1] < 10 * len(row["item"])
    finally:
        tracemalloc.stop()


def test_a_recording_becomes_one_stream_or_leaves_the_old_file(tmp_path):
    episodes, stream = recorded("dict"), tmp_path / "run.bwire"
    [path] = write_json(tmp_path / "in", map(sample_batch, episodes)).iterdir()
    rllib.convert_offline(path, stream, columns=["obs", "rewards"])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DamageError, match=r"output.*\.json: line 3 is cut short"):
        rllib.convert_offline(path, stream)
    loaded, expected = batchwire.load(stream), steps_of(episodes)
    assert list(loaded) == ["obs", "rewards"]
    assert_has([loaded], {name: expected[name] for name in loaded})


def test_no_pickle_in_a_file_is_run(tmp_path):
    trap, episode = Trap(tmp_path / "ran"), episode_of("vector", 2)
    line = json.loads(json_writer._to_json(sample_batch(episode), [])) | {"obs": payload(trap)}
    (tmp_path / "a.json").write_text(json.dumps(line))
    write_parquet(tmp_path / "b.parquet", [{"obs": trap}])
    episode.observations.data[0] = np.array([trap, None, None])
    write_parquet(tmp_path / "c.parquet", episode_rows([episode]))
    for name in ["a.json", "b.parquet", "c.parquet"]:
        with pytest.raises((TypeError, ValueError), match=f"{name}.*the column 'obs'"):
            list(rllib.read_offline(tmp_path / name))
    assert not trap.path.exists()


def test_no_extension_type_that_a_file_names_is_run(tmp_path):
    class Watched(pa.ExtensionType):
        runs = 0

        def __init__(self):
            super().__init__(pa.int64(), "batchwire.watched")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage_type, serialized):
            cls.runs += 1
            return cls()

    path = tmp_path / "a.parquet"
    column = pa.ExtensionArray.from_storage(Watched(), pa.array([1]))
    pq.write_table(pa.table({"obs": [1.5], "other": column}), path)
    pa.register_extension_type(Watched())
    try:
        Watched.runs = 0
        assert read(path, columns="obs")[0]["obs"].tolist() == [1.5]
        with pytest.raises(TypeError, match="'other'.*batchwire.watched"):
            read(path)
        assert Watched.runs == 0
        pq.read_schema(path)
        assert Watched.runs > 0
    finally:
        pa.unregister_extension_type("batchwire.watched")


def test_what_cannot_be_read_is_refused_with_its_place(tmp_path):
    episode = episode_of("image", 2)
    folder = write_json(tmp_path / "in", [sample_batch(episode, name=np.array(["1", "2"]))])
    wanted = {"columns": ["obs"]}
    for options, kind, message in [
        ({}, TypeError, "line 1: the column 'name': it holds something other than numbers"),
        ({"columns": ["absent"]}, ValueError, "no column 'absent'"),
        (wanted | {"observation_space": SPACES["vector"]}, ValueError, r"shape \(12, 12, 4\)"),
        (wanted | {"observation_space": spaces.Box(0, 1, (12, 12, 4), "i1")}, ValueError, "fit"),
        (wanted | {"limits": Limits(decoded_bytes=100)}, ValueError, "decoded_bytes"),
    ]:
        with pytest.raises(kind, match=message):
            read(folder, **options)
    whole = write_parquet(tmp_path / "a.parquet", step_rows([episode])).read_bytes()
    for content, kind, message in [
        (whole[:-1], DamageError, "no footer"),
        (whole[:4] + bytes(200) + whole[204:], DamageError, "other"),
        (b'{"episode_return_mean": 1}', ValueError, "no column 'obs'"),
        (gzip.compress(b'{"obs": 1}')[:-9], DamageError, "other: Compressed file ended"),
        (b"PK\3\4\x14\0\xff", ValueError, "zip archive"),
        (
            b'{"type": "SampleBatch", "obs": [1, 2], "actions": [0], "rewards": [1, 1]}',
            DamageError,
            "line 1: .* 'obs' has 2, 'actions' has 1",
        ),
        (b"[1]", DamageError, "not a JSON object"),
        (b'{"type": "MultiAgentBatch"}', DamageError, "policy_batches"),
        (b'{"obs": [1]}\n{"obs": [1, 2]}', ValueError, "differ in shape"),
        (b'{"obs": 1}\n{"obs": null}', TypeError, "other than numbers"),
    ]:
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(kind, match=message):
            read(tmp_path / "other")
    several = [{"item": msgpack.packb({"agent_episodes": {}})}]
    with pytest.raises(ValueError, match="row 0: multi-agent episodes are not supported"):
        read(write_parquet(tmp_path / "b.parquet", several))
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="holds no file"):
        rllib.read_offline(tmp_path / "empty")


def test_the_opt_in_makes_rllibs_readers_use_our_unpack_wherever_the_config_goes(
    tmp_path, monkeypatch
):
    def restore():
        for reader in [json_reader, offline_prelearner]:
            monkeypatch.setattr(reader, "unpack_if_needed", theirs)

    theirs, trap, episode = (
        json_reader.unpack_if_needed,
        Trap(tmp_path / "ran"),
        episode_of("dict", 3),
    )
    restore()
    config = ray.cloudpickle.dumps(rllib.patch_readers(BCConfig()))
    restore()
    pickle.loads(config)
    assert offline_prelearner.unpack_if_needed is rllib.unpack_if_needed
    restore()
    rllib.patch_readers()
    line = json.loads(json_writer._to_json(sample_batch(episode), ["obs"]))
    found = json_reader.from_json_data(dict(line), None)
    assert_has([{"obs": found["obs"]}], {"obs": steps_of([episode])["obs"]})
    with pytest.raises(TypeError):
        json_reader.from_json_data(line | {"obs": payload(trap)}, None)
    assert not trap.path.exists()
