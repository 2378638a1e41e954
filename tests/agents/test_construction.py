import numpy as np
import pytest
import torch
from optloom.agents.nn.decoding import decode, group_advantages, policy_loss, sampler
from scipy.special import softmax

ITEMS = 4


class Picking:
    """Row `b` picks `wanted[b]` different items; the last action is the idle one."""

    def __init__(self, wanted, xp=np):
        self.xp = xp
        self.wanted = xp.asarray(wanted)
        self.picked = xp.zeros((len(wanted), ITEMS + 1), dtype=bool)

    def finished(self):
        return self.picked[:, :ITEMS].sum(1) >= self.wanted

    def allowed(self):
        idle = self.xp.arange(ITEMS + 1) == ITEMS
        return self.xp.where(self.finished()[:, None], idle, ~self.picked & ~idle)

    def step(self, actions):
        self.picked[self.xp.arange(len(actions)), actions] = True


LOGITS = np.array([0.0, 2.0, 1.0, -1.0, 9.0], dtype=np.float32)


def test_greedy_decoding_follows_the_masks_and_idles_finished_rows():
    decoding = decode(Picking([1, 3]), lambda _: np.tile(LOGITS, (2, 1)))
    assert decoding.actions.tolist() == [[1, 4, 4], [1, 2, 0]]
    assert decoding.active.tolist() == [[True, False, False], [True] * 3]
    expected = [softmax(LOGITS[:4])[1], softmax(LOGITS[[0, 2, 3]])[1], softmax(LOGITS[[0, 3]])[0]]
    np.testing.assert_allclose(np.exp(decoding.log_probabilities), [[expected[0], 1, 1], expected], rtol=1e-6)


def test_sampling_has_the_softmax_frequencies_and_is_the_same_in_torch():
    rows = 20_000
    logits = np.tile(LOGITS, (rows, 1))
    drawn = decode(Picking([1] * rows), lambda _: logits, sampler(np.random.default_rng(0))).actions
    again = decode(Picking([1] * rows, torch), lambda _: torch.tensor(logits), sampler(np.random.default_rng(0)))
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / rows, softmax(LOGITS[:4]), atol=0.01)
    assert np.array_equal(drawn, again.actions.numpy())


def test_a_masked_action_is_an_error():
    with pytest.raises(ValueError, match="masked action"):
        decode(Picking([2]), lambda _: LOGITS[None], lambda _: np.array([0]))


def test_advantages_are_taken_against_the_other_samples():
    np.testing.assert_allclose(group_advantages(np.array([[1.0, 2.0, 6.0]])), [[-3.0, -1.5, 4.5]])


@pytest.mark.parametrize("reused", [False, True])
def test_the_loss_has_the_gradient_of_the_expected_reward(reused):
    rows, rewards = 40_000, torch.tensor([1.0, 0.0, 3.0, -2.0])
    logits = torch.tensor(LOGITS, requires_grad=True)
    (exact,) = torch.autograd.grad(-(logits[:4].softmax(0) * rewards).sum(), logits)
    decoding = decode(Picking([1] * rows, torch), lambda _: logits.expand(rows, -1), sampler(np.random.default_rng(1)))
    advantages = group_advantages(rewards[decoding.actions].reshape(-1, 4)).reshape(-1, 1)
    sampled = decoding.log_probabilities.detach() if reused else None
    policy_loss(decoding.log_probabilities, advantages, decoding.active, sampled).backward()
    np.testing.assert_allclose(logits.grad, exact, atol=0.02)


def test_a_reused_batch_stops_paying_beyond_the_clip():
    now = torch.zeros((1, 1), requires_grad=True)
    policy_loss(now, torch.ones(1, 1), torch.ones(1, 1), sampled=torch.full((1, 1), -1.0)).backward()
    assert now.grad.item() == 0
