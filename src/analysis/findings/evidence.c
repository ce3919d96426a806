/* Adds up each kind of flaw, and chooses the place and the instance that a finding shows. */
#include "analysis/findings/stretch.h"

#include "base/hash.h"

#define SHOWN_NEIGHBOURS 16

struct gt_flaw_site {
	enum gt_finding_kind kind;
	double weight;
	uint32_t longest; /* A node. */
};

static const struct gt_path_node *node_at(const struct gt_flaw_evidence *evidence, uint32_t index)
{
	return &evidence->stretch->nodes.items[index];
}

/* A line and a comprehension on it are one place. Without a line, the name is. */
static uint64_t place_of(const struct gt_flaw_evidence *evidence, const struct gt_path_node *node)
{
	struct gt_text line = gt_catalog_text(evidence->stretch->report->catalog, node->line);
	const char *function = strstr(line.bytes, " in ");

	if (!node->line)
		return node->name;
	return gt_hash(line.bytes, function ? (size_t)(function - line.bytes) : line.size);
}

void gt_evidence_add(struct gt_flaw_evidence *evidence, unsigned fix, uint32_t index, double time,
		     double weight)
{
	enum gt_finding_kind kind = (enum gt_finding_kind)__builtin_ctz(fix);
	const struct gt_path_node *node = node_at(evidence, index);

	if (node->at < evidence->stretch->bounds.from &&
	    (node->type == GT_NODE_IS_WORK || node->end <= evidence->stretch->bounds.from))
		return;
	struct gt_flaw_site *site =
		gt_map_row(&evidence->site_by_place, kind, place_of(evidence, node),
			   &evidence->sites, kind, 0, index);

	evidence->flaws->of[kind].total_ns += time;
	evidence->flaws->of[kind].count += time > 0;
	evidence->stretch->report->catalog->failed |= !site;
	if (!site)
		return;
	site->weight += weight;
	if (gt_node_length(node) > gt_node_length(node_at(evidence, site->longest)))
		site->longest = index;
}

/* An operator says more than its kernel or call, unless it is only a collective's bookkeeping. Only
 * PyTorch's own have the operands of their kernels as inputs. */
static gt_name describe(struct gt_report *report, const struct gt_path_node *node)
{
	const struct gt_operator_shape *shape = gt_origin_shape(&report->origins, node->origin);
	gt_name name = gt_origin(&report->origins, node->origin)->operator_name;
	const char *text = gt_catalog_text(report->catalog, name).bytes;

	if (node->type == GT_NODE_IS_SPAN || !name || !strcmp(text, "record_param_comms"))
		return node->name;
	if (!strcmp(text, "aten::_local_scalar_dense"))
		return gt_catalog_name(report->catalog, "aten::item");
	if (!shape || !shape->inputs || !node->speeds || !gt_starts_with(text, "aten::"))
		return name;
	return gt_name_printf(report->catalog, "%.100s of %.100s", text,
			      gt_catalog_text(report->catalog, shape->inputs).bytes);
}

/* Under a library's trainer, the user's own line only starts the whole loop. */
static gt_name frame_of(const struct gt_stretch *stretch, const struct gt_path_node *node)
{
	for (size_t i = 0; i < stretch->frames.count; i++) {
		const struct gt_host_note *call = &stretch->frames.items[i];

		/* A launch's note begins a nanosecond late. */
		if (call->thread == node->thread && call->start >= node->at &&
		    call->start <= node->at + 1)
			return call->name;
	}
	return 0;
}

/* One kernel does not show that launches are slow, so the evidence is those round it too. */
static struct gt_time_range launches_round(const struct gt_flaw_evidence *evidence, uint32_t index)
{
	const uint32_t *order = evidence->stretch->order.items;
	size_t first = 0, last;

	while (order[first] != index)
		first++;
	last = first;
	for (int i = 0; i < SHOWN_NEIGHBOURS; i++) {
		first -= first && node_at(evidence, order[first])->gap_fixes;
		last += last + 1 < evidence->stretch->order.count &&
			node_at(evidence, order[last + 1])->gap_fixes;
	}
	return (struct gt_time_range){
		node_at(evidence, order[first])->at,
		GT_MAX(node_at(evidence, order[last])->at, node_at(evidence, order[last])->end)};
}

void gt_evidence_close(struct gt_flaw_evidence *evidence)
{
	double heaviest[GT_FINDING_KINDS] = {0}, all[GT_FINDING_KINDS] = {0};

	for (size_t i = 0; i < evidence->sites.count; i++)
		all[evidence->sites.items[i].kind] += evidence->sites.items[i].weight;
	for (size_t i = 0; i < evidence->sites.count; i++) {
		const struct gt_flaw_site *site = &evidence->sites.items[i];
		const struct gt_path_node *node = node_at(evidence, site->longest);
		struct gt_flaw_total *flaw = &evidence->flaws->of[site->kind];

		if (site->weight <= heaviest[site->kind])
			continue;
		heaviest[site->kind] = site->weight;
		flaw->place_share = site->weight / all[site->kind];
		flaw->line = node->line;
		flaw->next_line =
			gt_origin(&evidence->stretch->report->origins, node->origin)->line;
		flaw->what = describe(evidence->stretch->report, node);
		flaw->frame = frame_of(evidence->stretch, node);
		flaw->thread = node->thread;
		flaw->longest = site->kind == GT_FINDING_LAUNCHES
					? launches_round(evidence, site->longest)
					: (struct gt_time_range){node->start, node->end};
	}
	free(evidence->sites.items);
	gt_map_finish(&evidence->site_by_place);
}
