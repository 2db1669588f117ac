#include "product/pattern/cost.h"

#include "base/bytes.h"

/* The weight of one redundant way to match nothing. "(.*)?" is common and mild, and weighs 1. */
enum { AMBIGUITY = 3 };

/* In floating point, which nested counts cannot wrap around. */
typedef struct cost {
    double atoms;
    double boundaries;  /* \b and its kin */
    double optional;    /* parts that can be skipped */
    double ambiguities; /* further ways to match nothing */
    bool empty;         /* it can match nothing */
} cost;

static cost repeat(cost once, const pattern_node *node)
{
    double copies = node->most == PATTERN_UNLIMITED ? node->least + 1 : MAX(node->most, 1);
    double weight = !once.empty ? 0 : node->most == 1 ? 1 : AMBIGUITY;
    return (cost){once.atoms * copies, once.boundaries * copies,
                  (once.optional + 1) * copies - node->least, (once.ambiguities + weight) * copies,
                  once.empty || !node->least};
}

static cost weigh(const pattern_node *node)
{
    if (node->kind == NODE_REPEAT)
        return repeat(weigh(node->child), node);
    bool group = node->kind == NODE_GROUP, anchor = node->kind == NODE_ANCHOR;
    cost total = {.atoms = node->kind != NODE_BRANCH && (!group || node->value),
                  .boundaries = anchor && !strchr("^$", (int)node->value),
                  .empty = anchor || node->kind == NODE_BRANCH};
    for (const pattern_node *child = node->child; child; child = child->next) {
        cost part = weigh(child);
        total.atoms += part.atoms;
        total.boundaries += part.boundaries;
        total.optional += part.optional;
        total.ambiguities += part.ambiguities + (group && part.empty && total.empty) * AMBIGUITY;
        total.empty = group ? total.empty || part.empty : total.empty && part.empty;
    }
    total.optional += group && total.empty;
    return total;
}

const char *pattern_objection(const pattern_tree *tree, size_t *atoms)
{
    cost total = weigh(tree->nodes);
    if (total.atoms > 32 * KIB)
        return "its repeat counts are too large";
    *atoms = (size_t)total.atoms;
    if (total.ambiguities > 8 * AMBIGUITY)
        return "it has too many ways to match nothing";
    if (total.optional > 2048)
        return "it has too many optional parts";
    return total.boundaries > 64 ? "it has too many word boundaries" : NULL;
}
