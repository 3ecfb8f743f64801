"""A pass over a source for a sample, and for the basis that is learnt from one."""

from dataclasses import replace

from streamgda.engine.engine import Engine
from streamgda.errors import InputError
from streamgda.features.choice import dropped_on_a_second_look
from streamgda.features.feature_map import FeatureMap
from streamgda.jobs.plan import Plan
from streamgda.jobs.reading import request_for
from streamgda.learning.basis import SAMPLED_ROWS, check_size, learn_basis
from streamgda.learning.sample import Sample
from streamgda.learning.sampling import Sampling
from streamgda.stats.ledger import Ledger
from streamgda.threads import thread_count


def draw_sample(engine: Engine, sampling: Sampling) -> Sample:
    """It is dealt."""
    engine = engine.numbered()
    reader = sampling.reader
    sizes = engine.sizes(values_per_row=reader.values_per_row, columns=len(reader.columns))
    sample = engine.reduce(sampling, request_for(reader, sizes))
    if sample is None:
        raise InputError(
            "There are no rows to learn from: each is unlabelled, or has a weight of zero. Check "
            "the source, the label and the filters."
        )
    return sample.dealt()


def with_basis(plan: Plan, engine: Engine) -> tuple[FeatureMap, Ledger]:
    """What `plan.choose` gives, with a basis if the plan asks for one."""
    feature_map, ledger = plan.choose()
    if plan.basis is None:
        return feature_map, ledger
    if not plan.source.can.repeat:
        raise InputError(
            'kind="fda" reads its source twice, and this one can be read only once. Write it to '
            "Parquet, or read it into a table."
        )
    check_size(len(feature_map.inputs), classes=1)
    gather = plan.gather(feature_map, "diagonal")
    check_size(len(feature_map.inputs), gather.shape.classes)
    sample = draw_sample(
        engine, Sampling(gather.reader, plan.missing, plan.basis.seed, SAMPLED_ROWS)
    )
    if dropped := dropped_on_a_second_look(plan.choice, feature_map, sample.to_batch(feature_map)):
        choice = replace(plan.choice, exclude=[*plan.choice.exclude, *dropped])
        feature_map, ledger = with_basis(replace(plan, choice=choice), engine)
        return feature_map, replace(ledger, left_out={**ledger.left_out, **dropped})
    basis = learn_basis(sample, feature_map, plan.basis, thread_count(engine.threads))
    return replace(feature_map, basis=basis), ledger
