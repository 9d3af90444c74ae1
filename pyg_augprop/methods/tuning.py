"""The methods' tuned numbers, each with its reason. ``docs/methods.md`` has the steps."""

from typing import NamedTuple


class Lesson(NamedTuple):
    """How a head trains: Adam's first rate, its passes over the pool, and bounds on its steps."""

    rate: float
    passes: float
    least: int
    most: int

    def steps(self, batches: float) -> int:
        return min(self.most, max(self.least, round(self.passes * batches)))


# Normalising

#: A row keeps about this many columns' worth of its length, which says much in few dimensions.
#: Saved models depend on it, so a change needs a new format version.
KEPT_LENGTH = 8
#: Columns whose largest spread is this many times the median probably have different units.
UNLIKE_SPREADS = 4
#: Such columns are standardised unless that costs more than this held-out loss, in nats.
STANDARDIZING_BONUS = 1.0

# Cross-validation

#: A member then trains on four fifths of the labels, which is close to all.
NUM_FOLDS = 5
#: Fewer folds run where all would hold more scores than this: 400 MB a tensor.
MAX_SCORES = 10**8
#: The weight decays to choose among. Threefold steps are finer than few labels can resolve.
DECAYS = tuple(3.0**power for power in range(2, -8, -1))
#: Where the search starts, and what one label a class gets.
USUAL_DECAY = 1 / 3
#: A smaller gain in summed held-out loss is noise, even for a handful of labels.
LEAST_GAIN = 0.1
#: L-BFGS needs few steps and a short memory, since the problem is scaled to be well conditioned.
LBFGS_STEPS, LBFGS_HISTORY = 40, 8
#: It stops when the loss of one label changes by less than this.
LBFGS_TOLERANCE = 1e-5

# Calibrating and mixing

#: The range of the logarithm of the logits' spread: from nearly flat to nearly certain.
LOG_SPREAD_RANGE = (-3.0, 3.5)
#: The shares at which a mixture is tried. The result is a mean over them, so few are enough.
MIX_STEPS = 9
#: Moving a share this far from the expected one takes one nat of held-out evidence.
MIX_DOUBT = 0.15

# The metric

#: Enough rows for a covariance of a few hundred columns, and a search of under a second.
METRIC_SAMPLE = 20_000
#: Wider data is reduced to so many axes, since the metric's time is cubic in them.
MOST_AXES = 1024
#: The neighbours' covariance gains this share of its mean variance, since it is inverted.
METRIC_RIDGE = 0.1
#: Axes with less than this share of the largest slowness hold only rounding noise.
LEAST_SLOWNESS = 1e-4
#: A classifier's expected weight on an axis halves where its slowness is this low.
WEIGHT_KNEE = 3.0
#: The graph's coordinates scale as ``slowness ** POWER / (slowness + KNEE)``: nearly white, but
#: for axes on which neighbours differ as much as any two examples.
GRAPH_POWER, GRAPH_KNEE = 1.25, 0.3
#: The graph uses the slowest axes, two for each class and this many at least. Others add noise.
GRAPH_AXES = 128
#: Their count is rounded up to a multiple of this, so that a new class seldom needs a new graph.
GRAPH_AXES_STEP = 32
#: The metric is left out if its graph cuts the probe's classes this much more than the plain one,
#: as with most texts. The probe sees plain distances, so a little more is to be expected.
METRIC_CUT = 1.06
#: Above this many rows on a CPU, the exact search takes minutes.
APPROXIMATE_ABOVE = 300_000

# First labels

#: Close to 1, so that a handful of labels reach the whole graph.
SPREADING_ALPHA = 0.99
#: The steps at one label a class. They fall with the root of that count, as labels lie nearer.
SPREADING_STEPS = 50
#: The floor under the scores' logarithm, as a share of their mean.
SPREADING_FLOOR = 1e-3
#: Spreading and the probe agree on this share of the pool, above chance, even where classes cut
#: across the graph: at 2⁰ and from 2⁴ labels a class. Clusters give so much more.
AGREEMENT_ANYWAY, CLEAR_AGREEMENT = ((0, 4), (0.33, 0.5)), 0.14
#: For clusters, spreading's expected say at one label a class, and the power of their count by
#: which it fades, as the probe catches up.
SPREADING_SHARE, SPREADING_FADE = 0.8, 0.4
#: Spreading leads where its cut is the first share of chance's; at the second, only if the probe
#: disagrees, and so cannot express the classes; and no longer at the third.
CLEAN_CUTS = (0.02, 0.04, 0.07)
#: With no label to hold out, both models get this mean confidence: about what one label earns.
BLIND_CONFIDENCE = 0.5
#: A confidence that is set is at least this far from chance to 1, which matters for two classes.
LEAST_LEAD = 0.2

# The class prior

#: These many rows give proportions to under a point, which is far below the model's own error.
#: Many classes need more, or their sizes in the sample are mostly chance.
PRIOR_SAMPLE, PRIOR_ROWS_A_CLASS = 5000, 50
#: EM's steps, and the share of equal classes in each, which keeps every class alive.
EM_STEPS, EM_SMOOTHING = 30, 0.02
#: Sinkhorn steps that bring a model's classes close to given proportions.
MATCHING_STEPS = 10
#: The noise that no number of labels removes, for each unit of error: the model's own bias.
PRIOR_BIAS = 0.025
#: The guesses to choose among, from equal classes to the labels' proportions.
PRIOR_GUESSES = 11
#: Label counts vary by chance about as much as their mean.
COUNT_NOISE = 1.0
#: The prior is tried at this many places from the guess (0) to EM's estimate (1), and a little
#: beyond, since a weak model understates a large class.
SKEW_STEPS, MOST_SKEW = 6, 1.25
#: Where it lies without evidence.
USUAL_SKEW = 0.05
#: One label a class puts EM's estimate up to this many nats from equal classes by chance.
CHANCE_SKEW = 0.25
#: The nats of held-out evidence that it takes to move all the way, and those for each label: a
#: model explains held-out labels a little better with its own proportions, even if they are wrong.
SKEW_DOUBT, SKEW_DOUBT_A_LABEL = 4.0, 0.03

# Self-training

#: The first labels' least share of each target, so that self-training cannot drift.
LEAST_ANCHOR = 0.1
#: The targets' least mean confidence. Unsharpened, a head would only learn its own doubts again.
TARGET_CONFIDENCE = 0.8
#: A target counts by this power of its confidence, so that the classes' cores draw the borders.
CONFIDENCE_POWER = 2
#: Sinkhorn steps towards the prior. A few move examples between overlapping classes and leave
#: separate ones alone, so a wrong prior costs little where the data is clear.
BALANCING_STEPS = 8
#: Smoothing weighs a node's own probabilities and its neighbours' equally. Each step halves
#: the distance to the harmonic solution, and targets need no more than a few percent.
SMOOTHING_SHARE, SMOOTHING_STEPS = 0.5, 3
#: Spread over the classes, so that no smoothed probability has a logarithm of minus infinity.
SMOOTHING_FLOOR = 1e-4
#: Targets change with every round, so no round's head is trained to the end. The first round
#: starts from zero, and so has further to go.
FIRST_ROUND = Lesson(rate=0.06, passes=2, least=16, most=20)
LATER_ROUND = Lesson(rate=0.015, passes=1, least=12, most=20)
#: Fewer classes lie on fewer axes, with larger weights. The first rate then grows by the ratio.
FEW_CLASSES = 10
#: The decay on the mean loss, times the root of labels x rows: few bear only a simple head. Where
#: classes are not clusters it takes the place of smoothing, and is so many times as large.
ROUND_DECAY, UNCLUSTERED_DECAY = 0.06, 3

# Heads that learn the pool's labels

#: Adam on whitened axes forgets fast, because a round is short.
STUDENT_BETAS = (0.8, 0.99)
#: With fewer axes than this, each weight has further to go, so the rate grows by the ratio's root.
FEW_AXES = 256
#: A batch has this many rows, or more if that leaves a class fewer than the second number.
STUDENT_BATCH, ROWS_A_CLASS = 1024, 4
#: A larger pool bears a finer head, so a batch grows to this share of it, up to so many rows.
BATCH_SHARE, LARGEST_BATCH = 0.02, 3072
#: The saved head's targets are the pool's probabilities to this power. It then spends its weights
#: on the borders, and is calibrated afterwards.
HEAD_SHARPENING = 2
#: For fixed targets. The whole pool has them, so little decay on the summed loss is needed.
TEACHING, TEACHING_DECAY = Lesson(rate=0.02, passes=12, least=60, most=200), 0.15
#: A hidden layer is added if a linear head is expected to lose this much of the pool's accuracy.
MLP_WORTH = 0.01
#: The hidden layer's width, and how many of the slowest axes it reads.
MLP_HIDDEN, MLP_AXES = 512, 256
#: Its inputs scale as ``slowness ** POWER``: slow axes lead, and the others are still seen.
MLP_POWER = 0.25
#: The first matrix starts at unit size and the second at zero, so their rates differ.
MLP, MLP_OUTPUT_RATE = Lesson(rate=0.1, passes=20, least=100, most=800), 0.01
MLP_BATCH, MLP_DECAY = 512, 0.1

# The baselines

#: Even a unanimous vote of a few neighbours is not certain.
VOTE_TRUST = 0.99
