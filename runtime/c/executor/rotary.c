/* Rotary position embeddings. */
#include "groups.h"

NPUC_KERNEL(rotary, 3, 1, ON_REALS)
{
    int interleaved = npuc_integer(op, "interleaved", 0, 0);
    npuc_codings codings;
    npuc_groups row;
    if (!npuc_each_row(op, 3, &codings, &row) || !npuc_expect(op, row.size % 2 == 0)) return;
    while (npuc_next_group(&row)) {
        for (uint32_t n = 0, half = row.size / 2; n < row.size; n++) {
            uint32_t partner = interleaved ? n ^ 1 : (n + half) % row.size;
            float own = npuc_load_real(npuc_element(row.terms, n), codings.in);
            float other = npuc_load_real(npuc_element(row.terms, partner), codings.in);
            own *= npuc_beside(op, 1, &codings, &row, n);
            other = (partner > n ? -other : other) * npuc_beside(op, 2, &codings, &row, n);
            npuc_store_real(npuc_element(&row.terms[1], n), &codings, own + other);
        }
    }
}
