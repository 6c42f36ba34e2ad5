// What one row adds to each metric. Tests hold these equal to their definitions
// in gpuloss/_scan/terms.py.
#include "row.cuh"

#define TERM(name) INLINE double term_##name(const Args& a, const Row& r)

INLINE REAL softplus(REAL x) { return max(x, REAL(0)) + log1p(exp(-fabs(x))); }
INLINE REAL sigmoid(REAL x) { return 1 / (1 + exp(-x)); }
INLINE REAL signed_score(const Row& r) { return r.label ? REAL(r.score) : -REAL(r.score); }
INLINE double cost_of(const Args& a, const Row& r, int predicted) {
    return a.cost[i64(r.label) * classes(a) + predicted];
}

TERM(binodeviance) { return softplus(-2 * r.truth); }
TERM(exponential) { return exp(-double(r.truth)); }
TERM(hinge) { return max(1 - r.truth, REAL(0)); }
TERM(logit) { return softplus(-r.truth); }
TERM(quadratic) { return (1 - double(r.truth)) * (1 - double(r.truth)); }
TERM(margin) { return double(r.truth) - double(r.other); }
TERM(classiferror) { return r.predicted != r.label; }
TERM(classifcost) { return cost_of(a, r, r.predicted); }
TERM(mincost) { return cost_of(a, r, r.cheapest); }

TERM(log_loss) {
    if (FORM == MULTICLASS) return KIND == LOGITS ? double(r.top) - double(r.truth) + log(r.total) : -log(r.truth);
    if (KIND == LOGITS) return softplus(-signed_score(r));
    return r.label ? -log(REAL(r.score)) : -log1p(-REAL(r.score));
}

TERM(brier) {
    if (FORM != MULTICLASS) {
        const REAL miss = KIND == LOGITS ? sigmoid(-signed_score(r)) : REAL(r.score) - r.label;
        return miss * miss;
    }
    const REAL scale = KIND == LOGITS ? 1 / r.total : 1;
    const REAL p = KIND == LOGITS ? decay(r.truth - r.top) * scale : r.truth;
    return max(r.squares * scale * scale - 2 * p + 1, REAL(0));
}

TERM(confidence) {
    if (FORM == MULTICLASS) return KIND == LOGITS ? 1 / r.total : r.top;
    return KIND == LOGITS ? sigmoid(REAL(r.score)) : REAL(r.score);
}

template <int K>
TERM(outside_top) {
    return r.rank >= K;
}

TERM(weight) { return r.weight; }
TERM(mark) { return r.weight > 0 ? r.label + 1 : 0; }
TERM(mass) { return r.weight; }
TERM(group) { return r.slot / LABELS_PER_ROW; }
TERM(score) { return r.score; }
TERM(truth) { return r.truth; }
TERM(predicted) { return r.predicted; }
TERM(cheapest) { return r.cheapest; }
TERM(pair) { return r.predicted == r.label ? 0 : (double(r.slot) * classes(a) + r.label) * classes(a) + r.predicted; }
