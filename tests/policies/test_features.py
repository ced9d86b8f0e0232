import numpy as np
import pytest
from gymnasium import spaces

from zoo import ZooError
from zoo.policies.features import FeatureMap
from zoo.policies.heads import Head
from zoo.policies.image_features import BANDS, GRID, plane_features


def described(space, observation, n_frames=1, images=None):
    features = FeatureMap(space, n_frames, images)
    if isinstance(observation, dict):
        batch = {key: np.array([value]) for key, value in observation.items()}
    else:
        batch = np.array([observation], space.dtype)
    return dict(zip(features.names, features(batch)[0].tolist(), strict=True))


def test_categories_become_flags():
    space = spaces.Dict(
        a=spaces.Discrete(2, start=5), b=spaces.MultiDiscrete([1, 2], start=[0, -1])
    )
    assert described(space, {"a": 6, "b": [0, -1]}) == {
        "a==5": 0,
        "a==6": 1,
        "b[0]==0": 1,
        "b[1]==-1": 1,
        "b[1]==0": 0,
    }


def test_a_category_outside_its_space_is_refused():
    with pytest.raises(ZooError, match="outside its space"):
        described(spaces.Discrete(3), -1)


def test_stacked_bytes_give_the_newest_frame_and_signed_changes():
    found = described(spaces.Box(0, 255, (4,), np.uint8), [200, 1, 10, 4], n_frames=2)
    assert found == {"obs[0]": 10, "obs[1]": 4, "change(obs[0])": -190, "change(obs[1])": 3}


def test_a_narrow_range_far_from_zero_keeps_its_resolution():
    space = spaces.Box(1e12, 1e12 + 1, (1,), np.float64)
    assert described(space, [1e12 + 0.25]) == {"(obs[0] - 1000000000000)": 0.25}


def test_too_many_features_are_refused_at_once():
    with pytest.raises(ZooError, match="the limit is"):
        FeatureMap(spaces.Discrete(10**12))


@pytest.mark.parametrize("shape", [(40, 48), (1, 40, 48), (40, 48, 1)])
def test_an_object_has_coordinates(shape):
    image = np.full((40, 48), 0.3)
    image[11:14, 30] = 0.9
    found = described(spaces.Box(0, 1, shape), image.reshape(shape), images=True)
    assert (found["obs.top(columns 4:8/8)"], found["obs.bottom(columns 4:8/8)"]) == (11, 13)
    assert (found["obs.left(rows 2:3/8)"], found["obs.top(columns 0:4/8)"]) == (30, -1)


def test_image_features_match_their_definition(rng):
    plane = (rng.random((35, 50)) < 0.01) * 200 + rng.integers(10, size=(35, 1))
    foreground = np.abs(plane - plane.mean(axis=1, keepdims=True)) > np.ptp(plane) / 8
    down, across = (np.arange(GRID + 1) * size // GRID for size in plane.shape)
    expected = [
        plane[down[row] : down[row + 1], across[column] : across[column + 1]].mean()
        for row, column in np.ndindex(GRID, GRID)
    ]
    for start, stop in BANDS:
        rows = foreground[:, across[start] : across[stop]].any(axis=1)
        columns = foreground[down[start] : down[stop]].any(axis=0)
        for hits in (np.flatnonzero(rows), np.flatnonzero(columns)):
            expected += [hits[0], hits[-1]] if len(hits) else [-1, -1]
    np.testing.assert_allclose(plane_features(plane[None])[0], expected, rtol=1e-5)


def test_samples_follow_the_softmax(rng):
    head = Head(spaces.Discrete(3, start=-1))
    logits = np.tile(np.log([0.1, 0.2, 0.7], dtype=np.float32), (20_000, 1))
    actions = head.to_env(head.sample(logits, head.noise(len(logits), rng)))
    np.testing.assert_allclose(np.bincount(actions + 1) / 20_000, [0.1, 0.2, 0.7], atol=0.01)


def test_box_actions_are_scaled_and_clipped():
    head = Head(spaces.Box(np.float32([0, -3]), np.float32([10, 3])), 0)
    np.testing.assert_allclose(head.to_env(np.array([[0, 0.5], [-7, 7]])), [[5, 1.5], [0, 3]])
