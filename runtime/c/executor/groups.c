#include "groups.h"

unsigned npuc_axes(npuc_op *op)
{
    npuc_reader first;
    unsigned axes = 0;
    size_t count = npuc_numbers(op, "axes", &first);
    for (size_t n = 0; n < count && n < NPUC_MAX_RANK; n++)
        axes |= 1u << npuc_axis(op, "axes", n, op->in);
    return axes;
}

unsigned npuc_last_axis(npuc_op *op)
{
    return npuc_expect(op, op->in[0].rank > 0) ? 1u << (op->in[0].rank - 1) : 0;
}

static void drop_axes(npuc_view *view, unsigned axes)
{
    for (int axis = 0; axis < view->rank; axis++) {
        if (!(axes >> axis & 1)) continue;
        view->shape[axis] = 1;
        if (axis == view->ring_axis) view->ring_axis = -1;
    }
}

int npuc_each_group(npuc_op *op, unsigned axes, int reduces, npuc_groups *groups)
{
    npuc_view *outer[2], *terms[2];
    outer[0] = op->in, outer[1] = op->out;
    groups->sides = reduces ? 1 : 2;
    npuc_expect(op, reduces || npuc_same_shape(op->in, op->out));
    for (unsigned side = 0; side < groups->sides; side++) {
        *(terms[side] = &groups->terms[side]) = *outer[side];
        drop_axes(terms[side], ~axes);
        drop_axes(outer[side], axes);
    }
    if (!npuc_expect(op, npuc_same_shape(op->in, op->out)) || !npuc_ready(op)) return 0;
    groups->size = npuc_count(groups->terms);
    groups->start = 0 - groups->size;
    npuc_merge_axes(terms, groups->sides);
    npuc_merge_axes(outer, 2);
    npuc_begin(&groups->outer, outer, 2);
    return reduces || groups->size;
}

int npuc_each_row(npuc_op *op, size_t inputs, npuc_codings *codings, npuc_groups *rows)
{
    npuc_read_codings(op, inputs, codings);
    for (size_t n = 1; n < inputs; n++) npuc_expect(op, npuc_broadcast(&op->in[n], op->out));
    return npuc_require(op, codings->on_reals, NPUC_UNSUPPORTED) &&
           npuc_each_group(op, npuc_last_axis(op), 0, rows);
}

int npuc_next_group(npuc_groups *groups)
{
    if (!npuc_advance(&groups->outer)) return 0;
    groups->start += groups->size;
    for (unsigned side = 0; side < 2; side++) groups->terms[side].data = groups->outer.at[side];
    return 1;
}

void npuc_each_term(npuc_groups *groups, npuc_walk *walk)
{
    npuc_view *terms[2];
    terms[0] = &groups->terms[0], terms[1] = &groups->terms[1];
    npuc_begin(walk, terms, groups->sides);
}
