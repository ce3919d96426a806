/* Markers whose names differ only in what varies from step to step are a family. Every family is
 * judged by its name and by how much of the run it fills, and the likeliest is the steps. */
#include "analysis/step_markers.h"

#include "analysis/findings/signs.h"
#include "analysis/steps.h"
#include "base/hash.h"
#include "base/text.h"
#include "import/io/span.h"
#include "stream/operator.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define PROFILER_STEPS "ProfilerStep#*"
#define FEWEST_OPTIMIZER_REPEATS 2
/* In place of a family. */
#define GRAPH_LAUNCHES UINT32_MAX
#define UNWANTED (UINT32_MAX - 1)
#define OPTIMIZERS (UINT32_MAX - 2)
/* Names that differ by more than a number may be millions. Past so many families, the new ones that
 * say nothing of steps are one, which is never chosen. */
#define MOST_FAMILIES 50000
#define OTHER_FAMILIES "0" /* No pattern has a digit. */

struct step_candidate {
	int64_t end;
	int64_t thread;
	gt_name name;
	uint32_t family;
	uint32_t flags;
	uint32_t wider_family; /* Of all that begin or end with one word for a step; or 0. */
};

/* How surely a family is the program's steps. */
enum likelihood {
	UNLIKELY,
	FILLS_THE_RUN,
	MENTIONS_STEPS,
	BEGINS_WITH_STEP,
	IS_CALLED_STEP,
};

struct marker_family {
	enum likelihood likelihood;
	int64_t score_ns;
	/* Of a wider family. Kinds of step, such as prefill and decode, follow themselves at times;
	 * parts of a step, such as forward and backward, take turns. */
	uint32_t last_member;
	bool members_vary;
	bool members_repeat;
	/* In the process being swept. */
	int64_t count;
	int64_t covered_ns;
	int64_t first;
	int64_t last;
};

struct family_scores {
	const struct gt_step_markers *markers;
	struct marker_family *families;
	GT_ARRAY(uint32_t) in_process;
	int64_t first;
	int64_t last;
};

static const char *const step_words[] = {"step", "iter", "batch", "frame"};
static const char *const step_names[] = {"step",      "iter",	      "iteration", "batch",
					 "trainstep", "trainingstep", "timestep",  "frame"};

/* A framework's operators repeat too. */
static const char *const operator_prefixes[] = {"aten::", "autograd::", "c10d::", "nccl"};

static bool is_step_name(const char *text, size_t size)
{
	for (size_t i = 0; i < GT_COUNT_OF(step_names); i++)
		if (strlen(step_names[i]) == size && strncasecmp(text, step_names[i], size) == 0)
			return true;
	return false;
}

/* The length of the bracketed text, value after '=', hexadecimal id or number that begins here. */
static size_t variable_size(const char *name, size_t at)
{
	static const char opening[] = "[({<", closing[] = "])}>";
	const char *text = name + at, *bracket = at ? strchr(opening, text[-1]) : NULL;
	size_t size = 0, digits = isdigit((unsigned char)*text) ? strspn(text, "0123456789") : 0;

	if (bracket && at > 1) {
		for (int depth = 1; text[size]; size++) {
			depth += (text[size] == *bracket) -
				 (text[size] == closing[bracket - opening]);
			if (!depth)
				break;
		}
		return size;
	}
	if (at && text[-1] == '=')
		return strcspn(text, " ,;");
	if (at && isalnum((unsigned char)text[-1]))
		return digits;
	size = strspn(text, "0123456789abcdefx");
	if (size >= 4 && !isalnum((unsigned char)text[size]) && strcspn(text, "0123456789") < size)
		return size;
	return digits;
}

static enum likelihood judge_name(struct gt_text family)
{
	char letters[64];
	size_t size = 0;

	for (size_t i = 0; i < family.size && size + 1 < sizeof(letters); i++)
		if (isalpha((unsigned char)family.bytes[i]))
			letters[size++] = (char)tolower((unsigned char)family.bytes[i]);
	letters[size] = '\0';
	if (is_step_name(letters, size))
		return IS_CALLED_STEP;
	for (size_t i = 0; i < GT_COUNT_OF(step_words); i++)
		if (strstr(letters, step_words[i]))
			return MENTIONS_STEPS;
	return FILLS_THE_RUN;
}

static gt_name family_named(struct gt_step_markers *markers, struct gt_text pattern)
{
	uint64_t hash = gt_hash(pattern.bytes, pattern.size);

	if (markers->kept_families.count < MOST_FAMILIES)
		markers->families.failed |= !gt_map_put(&markers->kept_families, hash, 0);
	else if (!gt_map_find(&markers->kept_families, hash, 0) &&
		 judge_name(pattern) == FILLS_THE_RUN)
		pattern = gt_span(OTHER_FAMILIES);
	return gt_names_add(&markers->families, pattern.bytes, pattern.size);
}

static uint32_t new_family(struct gt_step_markers *markers, struct gt_text name)
{
	struct gt_buffer pattern = {0};

	if (markers->selection->pattern.is_given)
		return gt_pattern_matches(&markers->selection->pattern, name.bytes)
			       ? gt_names_add(&markers->families, "*", 1)
			       : UNWANTED;
	if (gt_starts_with(name.bytes, GT_OPTIMIZER_STEPS))
		return OPTIMIZERS;
	for (size_t i = 0; i < GT_COUNT_OF(operator_prefixes); i++)
		if (gt_starts_with(name.bytes, operator_prefixes[i]))
			return UNWANTED;
	for (size_t at = 0; name.bytes[at];) {
		size_t size = variable_size(name.bytes, at);

		gt_buffer_byte(&pattern, size ? '*' : name.bytes[at]);
		at += GT_MAX(size, 1);
	}
	gt_name family = family_named(markers, (struct gt_text){pattern.data, pattern.size});

	if (strcmp(gt_buffer_string(&pattern), PROFILER_STEPS) == 0)
		markers->profiler_steps = family;
	gt_buffer_finish(&pattern);
	return family ? family : UNWANTED;
}

/* "step 3: decode" and "step 4: prefill" are in "step ...", and "decode_step" is in "... step". */
static uint32_t wider_family(struct gt_step_markers *markers, uint32_t family)
{
	struct gt_text name = gt_names_get(&markers->families, family);
	size_t size = strcspn(name.bytes, " :/#*-|_"), end = name.size, last;
	char wider[32];

	while (end && !isalpha((unsigned char)name.bytes[end - 1]))
		end--;
	for (last = end; last && isalpha((unsigned char)name.bytes[last - 1]);)
		last--;
	if (size < name.size && is_step_name(name.bytes, size))
		snprintf(wider, sizeof(wider), "%.*s ...", (int)size, name.bytes);
	else if (last && is_step_name(name.bytes + last, end - last))
		snprintf(wider, sizeof(wider), "... %.*s", (int)(end - last), name.bytes + last);
	else
		return 0;
	return gt_names_add(&markers->families, wider, strlen(wider));
}

int gt_step_markers_add(struct gt_step_markers *markers, const struct gt_event *event,
			struct gt_error *err)
{
	struct step_candidate candidate = {.end = gt_event_end(event),
					   .thread = event->thread,
					   .name = event->name,
					   .family = GRAPH_LAUNCHES,
					   .flags = event->flags};

	if (event->kind == GT_EVENT_MARKER) {
		uint32_t *family = gt_array_reach(&markers->family_by_name, event->name);

		if (family && !*family)
			*family =
				new_family(markers, gt_catalog_text(markers->catalog, event->name));
		if (!family || markers->families.failed)
			return gt_fail_memory(err);
		candidate.family = *family;
	}
	if (candidate.family == UNWANTED ||
	    (markers->profiler_steps && candidate.family != markers->profiler_steps))
		return 0;
	if (candidate.family == OPTIMIZERS)
		return gt_step_optimizers_add(&markers->optimizers, event, err);
	if (event->kind == GT_EVENT_MARKER && candidate.family != markers->last_family) {
		markers->last_family = candidate.family;
		markers->last_wider_family = wider_family(markers, candidate.family);
	}
	candidate.wider_family = event->kind == GT_EVENT_MARKER ? markers->last_wider_family : 0;
	return gt_sort_within(GT_SMALL_SORT_BUDGET, &markers->by_start,
			      (struct gt_sort_key){event->process, event->start},
			      GT_RECORD(candidate), err);
}

/* The less its name says, the more of the time a family has to fill. That keeps out an optimiser's
 * step, and a forward pass, which are parts of a step. */
static enum likelihood judge(const struct family_scores *scores, uint32_t number)
{
	const struct marker_family *family = &scores->families[number];
	double density = gt_share(family->covered_ns, family->last - family->first);
	double reach = gt_share(family->last - family->first, scores->last - scores->first);

	if (family->count < 2)
		return UNLIKELY;
	if (family->last_member)
		return family->members_vary && family->members_repeat && density >= 0.6
			       ? BEGINS_WITH_STEP
			       : UNLIKELY;
	struct gt_text name = gt_names_get(&scores->markers->families, number);
	enum likelihood by_name = gt_span_is(name, OTHER_FAMILIES) ? UNLIKELY : judge_name(name);

	/* A loader that starves the GPU fills the run too. */
	if (by_name != IS_CALLED_STEP && density >= 0.6 &&
	    (gt_sign_of_text(GT_SIGN_RANGE, name.bytes) ||
	     gt_starts_with(name.bytes, "Optimizer.")))
		return UNLIKELY;
	if (by_name == MENTIONS_STEPS)
		return density >= 0.6 ? by_name : UNLIKELY;
	if (by_name == FILLS_THE_RUN)
		return density >= 0.8 && reach >= 0.3 ? by_name : UNLIKELY;
	return by_name;
}

static void end_process(struct family_scores *scores)
{
	for (size_t i = 0; i < scores->in_process.count; i++) {
		struct marker_family *family = &scores->families[scores->in_process.items[i]];
		enum likelihood likelihood = judge(scores, scores->in_process.items[i]);

		family->likelihood = GT_MAX(family->likelihood, likelihood);
		if (likelihood)
			gt_accumulate(&family->score_ns, family->covered_ns);
		family->count = family->covered_ns = 0;
	}
	scores->in_process.count = 0;
}

static bool count_marker(struct family_scores *scores, uint32_t number, int64_t start,
			 const struct step_candidate *marker)
{
	struct marker_family *family = &scores->families[number];

	if (!scores->in_process.count)
		scores->first = scores->last = start;
	scores->last = GT_MAX(scores->last, marker->end);
	if (!family->count) {
		uint32_t *listed = gt_array_push(&scores->in_process);

		if (!listed)
			return false;
		*listed = number;
		family->first = family->last = start;
	}
	if (start >= family->last) {
		family->count++;
		family->covered_ns += marker->end - start;
		family->last = marker->end;
		if (number == marker->family)
			return true;
		family->members_repeat |= family->last_member == marker->family;
		family->members_vary |=
			family->last_member && family->last_member != marker->family;
		family->last_member = marker->family;
	}
	return true;
}

/* Leaves `winner` alone when no family looks like steps. */
static int choose_family(struct gt_step_markers *markers, uint32_t *winner, bool *guessed,
			 struct gt_error *err)
{
	size_t count = markers->families.texts.count + 1;
	struct family_scores scores = {.markers = markers,
				       .families = calloc(count, sizeof(struct marker_family))};
	struct gt_sorted record;
	int64_t process = -1;
	int status;

	if (!scores.families)
		return gt_fail_memory(err);
	while ((status = gt_sorter_next(markers->by_start, &record, err)) > 0) {
		const struct step_candidate *candidate = record.bytes;

		if (record.key.major != process)
			end_process(&scores);
		process = record.key.major;
		if (candidate->family != GRAPH_LAUNCHES &&
		    (!count_marker(&scores, candidate->family, record.key.minor, candidate) ||
		     (candidate->wider_family && !count_marker(&scores, candidate->wider_family,
							       record.key.minor, candidate)))) {
			status = gt_fail_memory(err);
			break;
		}
	}
	end_process(&scores);

	const struct marker_family *best = scores.families;

	for (const struct marker_family *family = best + 1; family < scores.families + count;
	     family++)
		if (family->likelihood != best->likelihood ? family->likelihood > best->likelihood
							   : family->score_ns > best->score_ns)
			best = family;
	if (best->likelihood)
		*winner = (uint32_t)(best - scores.families);
	*guessed = best->likelihood != IS_CALLED_STEP;
	free(scores.families);
	free(scores.in_process.items);
	return status;
}

/* A range inside a step is part of it. Graph launches on different threads may overlap. */
static bool is_inside(const struct step_candidate *candidate, int64_t start,
		      const struct gt_step *step, const struct step_candidate *opener)
{
	return start == step->from ||
	       (start < opener->end &&
		(candidate->family != GRAPH_LAUNCHES || candidate->thread == opener->thread));
}

static int add_family(struct gt_sorter *by_start, uint32_t family, struct gt_steps *steps,
		      struct gt_error *err)
{
	struct step_candidate opener = {0};
	struct gt_step step = {0};
	struct gt_sorted record;
	int status;

	gt_sorter_rewind(by_start);
	while ((status = gt_sorter_next(by_start, &record, err)) > 0) {
		const struct step_candidate *candidate = record.bytes;
		bool follows = opener.family && step.process == record.key.major;
		int64_t start = record.key.minor;

		if ((candidate->family != family && candidate->wider_family != family) ||
		    (follows && is_inside(candidate, start, &step, &opener)))
			continue;
		if (follows)
			step.to = GT_MIN(step.to, start);
		if (opener.family && gt_steps_add(steps, &step, err) < 0)
			return -1;
		opener = *candidate;
		/* An instant opens a step that lasts until the next. */
		step = (struct gt_step){
			.from = start,
			.to = opener.flags & GT_EVENT_INSTANT ? GT_TIME_LIMIT
							      : GT_MAX(opener.end, start + 1),
			.process = (uint32_t)record.key.major,
			.name = opener.name,
			.unfinished = opener.flags & GT_EVENT_UNFINISHED,
		};
	}
	return !status && opener.family ? gt_steps_add(steps, &step, err) : status;
}

int gt_step_markers_choose(struct gt_step_markers *markers, struct gt_steps *steps,
			   struct gt_error *err)
{
	uint32_t family = 0;

	if (!markers->by_start)
		return 0;
	if (markers->selection->pattern.is_given)
		family = 1;
	else if (markers->profiler_steps)
		family = markers->profiler_steps;
	else if (markers->families.texts.count &&
		 choose_family(markers, &family, &steps->guessed, err) < 0)
		return -1;
	if (!family)
		return 0;
	steps->method = GT_STEPS_BY_MARKERS;
	if (markers->selection->pattern.is_given)
		steps->marker = gt_catalog_name(markers->catalog, markers->selection->typed.marker);
	else
		steps->marker = gt_catalog_name(markers->catalog,
						gt_names_get(&markers->families, family).bytes);
	return add_family(markers->by_start, family, steps, err);
}

int gt_step_markers_by_graphs(struct gt_step_markers *markers, struct gt_steps *steps,
			      struct gt_error *err)
{
	steps->method = GT_STEPS_BY_GRAPHS;
	steps->guessed = steps->selection->method != GT_STEPS_BY_GRAPHS;
	return markers->by_start ? add_family(markers->by_start, GRAPH_LAUNCHES, steps, err) : 0;
}

int gt_step_markers_train(struct gt_step_markers *markers, struct gt_error *err)
{
	struct gt_sorted record;
	int64_t later = 0, earlier = 0;
	int status;
	bool repeats = markers->optimizers.repeats >= FEWEST_OPTIMIZER_REPEATS;

	if (!repeats || !markers->by_start)
		return repeats;
	gt_sorter_rewind(markers->by_start);
	while ((status = gt_sorter_next(markers->by_start, &record, err)) > 0)
		if (((const struct step_candidate *)record.bytes)->family == GRAPH_LAUNCHES)
			++*(record.key.minor > markers->optimizers.last_start ? &later : &earlier);
	return status < 0 ? -1 : later <= earlier;
}

void gt_step_markers_finish(struct gt_step_markers *markers)
{
	gt_sorter_destroy(markers->by_start);
	gt_step_optimizers_finish(&markers->optimizers);
	gt_names_finish(&markers->families);
	gt_map_finish(&markers->kept_families);
	free(markers->family_by_name.items);
	*markers = (struct gt_step_markers){.catalog = markers->catalog,
					    .selection = markers->selection};
}
