#include "stream/catalog.h"

#include "base/text.h"

#include <inttypes.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>

/* The demangler keeps its work on the stack, in proportion to the name. */
#define LONGEST_MANGLED_NAME 16384
/* Back references let a short name expand exponentially. */
#define LONGEST_DEMANGLED_NAME (1 << 20)

void gt_catalog_finish(struct gt_catalog *catalog)
{
	gt_names_finish(&catalog->names);
	free(catalog->processes.items);
	free(catalog->tracks.items);
	free(catalog->warnings.items);
	free(catalog->distinct_warnings.items);
	free(catalog->warning_groups.items);
	free(catalog->demangled.items);
	gt_map_finish(&catalog->process_by_key);
	gt_map_finish(&catalog->track_by_key);
	gt_map_finish(&catalog->warned);
	gt_map_finish(&catalog->line_by_wording);
	gt_map_finish(&catalog->started_ranks);
	gt_map_finish(&catalog->rank_counts);
	*catalog = (struct gt_catalog){0};
}

gt_name gt_catalog_name(struct gt_catalog *catalog, const char *text)
{
	return gt_names_add(&catalog->names, text, strlen(text));
}

struct demangling {
	struct gt_buffer text;
	jmp_buf too_long;
};

static void collect_demangled(const char *piece, size_t size, void *context)
{
	struct demangling *work = context;

	/* The callback form of the demangler allocates nothing, so jumping out leaks nothing. */
	if (work->text.size + size > LONGEST_DEMANGLED_NAME)
		longjmp(work->too_long, 1);
	gt_buffer_append(&work->text, piece, size);
}

static bool demangle_into(struct demangling *work, const char *mangled)
{
	if (setjmp(work->too_long))
		return false;
	return cplus_demangle_v3_callback(mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  collect_demangled, work);
}

gt_name gt_catalog_demangle(struct gt_catalog *catalog, gt_name name)
{
	struct gt_text text = gt_catalog_text(catalog, name);

	if (catalog->keeps_mangled || !gt_starts_with(text.bytes, "_Z") ||
	    text.size > LONGEST_MANGLED_NAME)
		return name;
	gt_name *known = gt_array_reach(&catalog->demangled, name);

	if (!known)
		return name;
	if (!*known) {
		struct demangling work = {0};

		*known = name;
		if (demangle_into(&work, text.bytes) && !work.text.failed)
			*known = gt_names_add(&catalog->names, work.text.data, work.text.size);
		gt_buffer_finish(&work.text);
	}
	return *known;
}

int64_t gt_catalog_process(struct gt_catalog *catalog, uint32_t file, int64_t key)
{
	uint64_t *position = gt_map_put(&catalog->process_by_key, file, (uint64_t)key);

	if (position && !*position) {
		struct gt_process *process = gt_array_push(&catalog->processes);

		if (process) {
			*process = (struct gt_process){.file = file, .pid = key, .rank = -1};
			*position = catalog->processes.count;
		}
	}
	catalog->failed |= !position || !*position;
	return position ? (int64_t)*position - 1 : -1;
}

static uint64_t track_key(struct gt_track track)
{
	return (uint64_t)(uint32_t)track.device << 32 | track.process << 2 | track.kind;
}

void gt_catalog_set_track(struct gt_catalog *catalog, struct gt_track track)
{
	uint64_t *position =
		gt_map_put(&catalog->track_by_key, track_key(track), (uint64_t)track.id);

	if (position && !*position && gt_array_push(&catalog->tracks))
		*position = catalog->tracks.count;
	if (position && *position)
		catalog->tracks.items[*position - 1] = track;
	else
		catalog->failed = true;
}

gt_name gt_catalog_track_name(const struct gt_catalog *catalog, struct gt_track track)
{
	uint64_t position =
		gt_map_get(&catalog->track_by_key, track_key(track), (uint64_t)track.id);

	return position ? catalog->tracks.items[position - 1].name : 0;
}

void gt_catalog_add_rank(struct gt_catalog *catalog, uint32_t rank, uint32_t job_size)
{
	if (gt_map_find(&catalog->started_ranks, job_size, rank))
		return;
	uint64_t *count = gt_map_put(&catalog->rank_counts, job_size, 0);

	if (count)
		++*count;
	catalog->failed |= !count || !gt_map_put(&catalog->started_ranks, job_size, rank);
}

static void warn_of_absent_ranks(struct gt_catalog *catalog, uint64_t size, uint64_t absent)
{
	enum {
		SHOWN = 8
	};
	struct gt_buffer list = {0};

	for (uint64_t rank = 0, shown = 0; shown < GT_MIN(absent, SHOWN); rank++)
		if (!gt_map_find(&catalog->started_ranks, size, rank))
			gt_buffer_printf(&list, "%s%" PRIu64, shown++ ? ", " : "", rank);
	gt_catalog_warn(catalog,
			"the tape is incomplete: it lacks %" PRIu64 " of the job's %" PRIu64
			" ranks (%s%s); if they wrote other tapes, name those too",
			absent, size, gt_buffer_string(&list), absent > SHOWN ? " and more" : "");
	gt_buffer_finish(&list);
}

void gt_catalog_check_ranks(struct gt_catalog *catalog)
{
	for (struct gt_map_entry *job = NULL; (job = gt_map_next(&catalog->rank_counts, job));) {
		if (job->value == job->key[0])
			continue;
		warn_of_absent_ranks(catalog, job->key[0], job->key[0] - job->value);
		/* Incompleteness is recorded by process. */
		if (catalog->processes.count || gt_catalog_process(catalog, 0, 0) == 0)
			catalog->processes.items[0].incomplete = true;
	}
}

bool gt_catalog_complete(const struct gt_catalog *catalog)
{
	for (size_t i = 0; i < catalog->processes.count; i++)
		if (catalog->processes.items[i].incomplete || catalog->processes.items[i].lost)
			return false;
	return true;
}

bool gt_catalog_selective(const struct gt_catalog *catalog)
{
	for (size_t i = 0; i < catalog->processes.count; i++)
		if (catalog->processes.items[i].selective)
			return true;
	return false;
}

uint64_t gt_catalog_lost(const struct gt_catalog *catalog)
{
	uint64_t lost = 0;

	for (size_t i = 0; i < catalog->processes.count; i++)
		lost += catalog->processes.items[i].lost;
	return lost;
}
