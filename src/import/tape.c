#include "import/tape.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/progress.h"
#include "import/tape_events.h"
#include "stream/graph.h"
#include "tape/folder.h"
#include "tape/manifest.h"

#include <stdio.h>
#include <stdlib.h>

struct tape_source {
	struct gt_source source;
	struct gt_tape *tape;
	char *label;
	uint32_t file;
	size_t first_index, index_count; /* Its processes are together in the catalog. */
	GT_ARRAY(uint32_t) indexes; /* In the catalog. A run that left no process may have one. */
};

bool gt_tape_is_folder(const char *path)
{
	struct gt_tape_folder folder;
	bool is_tape = gt_tape_folder_list(path, &folder, &(struct gt_error){""}) == 0 &&
		       (folder.files.count || folder.run_file);

	gt_tape_folder_finish(&folder);
	return is_tape;
}

bool gt_tape_recognise(const char *head, size_t size)
{
	size_t compared = GT_MIN(size, sizeof(GT_TAPE_MAGIC) - 1), differences = 0;

	for (size_t i = 0; i < compared; i++)
		differences += head[i] != GT_TAPE_MAGIC[i];
	if (differences <= (size >= sizeof(struct gt_file_header)))
		return size > 0;

	struct gt_block first;

	if (size < sizeof(struct gt_file_header) + sizeof(first))
		return false;
	memcpy(&first, head + sizeof(struct gt_file_header), sizeof(first));
	return gt_block_valid(&first, sizeof(struct gt_file_header));
}

static gt_name text_property(struct gt_catalog *catalog, const struct gt_tape_process *process,
			     const char *key)
{
	const char *value = gt_tape_property(process, key);

	return value ? gt_catalog_name(catalog, value) : 0;
}

static void describe_clocks(const struct gt_tape_process *process, struct gt_process *out)
{
	static const char *const names[GT_CLOCKS] = GT_TAPE_CLOCK_NAMES;

	for (size_t i = 0; i < process->clocks.count; i++) {
		const struct gt_tape_clock *snapshot = &process->clocks.items[i];
		int64_t offset;

		if (__builtin_sub_overflow(snapshot->reading, snapshot->time, &offset) ||
		    offset > GT_TIME_LIMIT || offset < -GT_TIME_LIMIT)
			continue;
		for (int clock = 0; clock < GT_CLOCKS; clock++)
			if (!out->has_clock[clock] && strcmp(snapshot->name, names[clock]) == 0) {
				out->has_clock[clock] = true;
				out->clock_offset[clock] = offset;
			}
	}
}

/* The names that a program gave itself override a supplement's. */
static void add_tracks(struct gt_catalog *catalog, const struct gt_tape_process *process,
		       uint32_t index)
{
	bool is_supplement = gt_tape_property(process, "supplement");

	for (size_t i = 0; i < process->tracks.count; i++) {
		/* A later name replaces an earlier one. */
		const struct gt_tape_track *stored =
			&process->tracks.items[is_supplement ? process->tracks.count - 1 - i : i];
		struct gt_track track = {
			(enum gt_track_kind)stored->kind, index,
			stored->kind == GT_TRACK_STREAM ? stored->device : 0, stored->id,
			gt_names_add(&catalog->names, stored->name.bytes, stored->name.size)};

		if (stored->kind <= GT_TRACK_STREAM &&
		    !(is_supplement && gt_catalog_track_name(catalog, track)))
			gt_catalog_set_track(catalog, track);
	}
}

static int add_process(struct tape_source *self, const struct gt_tape_process *process,
		       uint32_t *slot)
{
	struct gt_catalog *catalog = self->source.catalog;
	/* Not the pid, which exec repeats, and not one of another tape in the same folder. */
	int64_t index = gt_catalog_process(catalog, self->file,
					   INT64_MIN + (int64_t)catalog->processes.count);

	if (index < 0 || !slot)
		return -1;
	struct gt_process *out = &catalog->processes.items[index];
	int64_t rank = gt_tape_number(process, "rank", -1);
	int64_t ranks = gt_tape_number(process, "ranks", 0);
	int64_t duty = gt_tape_number(process, "duty_percent", 0);

	*slot = (uint32_t)index;
	out->pid = gt_tape_number(process, "pid", 0);
	out->name = text_property(catalog, process, "name");
	out->command = text_property(catalog, process, "command");
	out->host = text_property(catalog, process, "host");
	out->boot_id = text_property(catalog, process, "boot_id");
	out->rank = rank >= 0 && rank <= INT32_MAX ? (int32_t)rank : -1;
	out->job_size = ranks > 0 && ranks <= INT32_MAX ? (int32_t)ranks : 0;
	out->duty_percent = duty > 0 && duty <= 100 ? (uint32_t)duty : 0;
	out->selective = gt_tape_number(process, "selective", 0);
	out->gpu_timed_ns = GT_MAX(gt_tape_number(process, "gpu_timed_ns", 0), 0);
	out->idle_before_ns = GT_MAX(gt_tape_number(process, "idle_before_ns", 0), 0);
	out->idle_after_ns = GT_MAX(gt_tape_number(process, "idle_after_ns", 0), 0);
	out->has_stacks = gt_tape_number(process, "stacks", 0);
	out->times_gpu = gt_tape_number(process, "times_gpu", 0);
	out->has_groups = gt_tape_number(process, "groups", 0);
	describe_clocks(process, out);
	add_tracks(catalog, process, *slot);
	return 0;
}

static uint64_t boot_of(const struct gt_tape_process *process)
{
	const char *boot = gt_tape_property(process, "boot_id");

	return boot ? gt_hash_string(boot) : 0;
}

/* A supplement is what the launcher saw of a process. It joins that process's own file, if there is
 * one; after an exec, the last. */
static int add_processes(struct tape_source *self)
{
	size_t count = gt_tape_process_count(self->tape);
	struct gt_catalog *catalog = self->source.catalog;
	struct gt_map by_pid = {0};
	const uint32_t *last = count ? gt_array_reach(&self->indexes, count - 1) : NULL;
	int status = count && !last ? -1 : 0;
	uint32_t rank, job_size;

	self->first_index = catalog->processes.count;
	for (size_t step = 0; status == 0 && step < 2 * count; step++) {
		const struct gt_tape_process *process = gt_tape_process(self->tape, step % count);
		uint32_t *slot = &self->indexes.items[step % count];
		bool is_supplement = gt_tape_property(process, "supplement");

		if (is_supplement != (step >= count))
			continue;
		uint64_t *known = gt_map_put(&by_pid, (uint64_t)gt_tape_number(process, "pid", 0),
					     boot_of(process));

		if (known && *known && is_supplement)
			add_tracks(catalog, process, *slot = (uint32_t)*known - 1);
		else if (known && add_process(self, process, slot) == 0)
			*known = (uint64_t)*slot + 1;
		else
			status = -1;
	}
	self->index_count = catalog->processes.count - self->first_index;
	for (size_t position = 0; gt_manifest_next_rank(self->tape, &position, &rank, &job_size);)
		gt_catalog_add_rank(catalog, rank, job_size);
	gt_map_finish(&by_pid);
	return status;
}

/* A note names its file, which for a tape of one file the label does already. */
static const char *without_own_name(const char *note, const char *label)
{
	const char *name = gt_file_name(label);
	size_t size = strlen(name);

	return !strncmp(note, name, size) && !strncmp(note + size, ": ", 2) ? note + size + 2
									    : note;
}

/* Returns whether any of them says that something is missing. */
static bool pass_on_notes(struct tape_source *self, const struct gt_tape_process *process)
{
	enum gt_note_kind kind;
	const char *pid = process->key != GT_PROCESS_RUN && gt_tape_note(process, 0, &kind)
				  ? gt_tape_property(process, "pid")
				  : NULL;
	bool incomplete = false;
	char whose[48] = "";
	const char *text;

	if (pid)
		snprintf(whose, sizeof(whose), "process %.20s: ", pid);
	for (size_t i = 0; (text = gt_tape_note(process, i, &kind)); i++) {
		if (kind != GT_NOTE_UNREPLAYABLE)
			gt_catalog_warn(self->source.catalog, "%s: %s%s", self->label, whose,
					without_own_name(text, self->label));
		incomplete |= kind == GT_NOTE_INCOMPLETE;
	}
	return incomplete;
}

static int update_catalog(struct tape_source *self, struct gt_error *err)
{
	struct gt_catalog *catalog = self->source.catalog;
	bool run_incomplete = pass_on_notes(self, gt_tape_run(self->tape));

	/* Incompleteness is recorded by process, so there must be one. */
	if (run_incomplete && !self->indexes.count &&
	    add_process(self, gt_tape_run(self->tape), gt_array_push(&self->indexes)) < 0)
		return gt_fail_memory(err);
	if (run_incomplete)
		catalog->processes.items[self->indexes.items[0]].incomplete = true;
	for (size_t i = 0; i < self->index_count; i++)
		catalog->processes.items[self->first_index + i].lost = 0;
	for (size_t i = 0; i < gt_tape_process_count(self->tape); i++) {
		const struct gt_tape_process *process = gt_tape_process(self->tape, i);
		struct gt_process *out = &catalog->processes.items[self->indexes.items[i]];

		out->incomplete |= pass_on_notes(self, process);
		out->lost += gt_tape_lost(process);
	}
	if (self->indexes.count) /* By the processes that a ring has dropped. */
		catalog->processes.items[self->indexes.items[0]].lost +=
			gt_tape_lost(gt_tape_run(self->tape));
	return self->tape->failed || catalog->failed ? gt_fail_memory(err) : 0;
}

static bool has_role(const struct gt_layout *layout, unsigned role)
{
	for (size_t i = 0; i < layout->core_count; i++)
		if (layout->fields[i].role == role)
			return true;
	return false;
}

static bool may_launch_graphs(const struct gt_tape_process *process)
{
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&process->layouts, entry));) {
		const struct gt_layout *layout = (const struct gt_layout *)entry->value;

		if (layout->kind == GT_EVENT_CALL &&
		    (layout->flags & GT_EVENT_GRAPH || has_role(layout, GT_ROLE_FLAGS)))
			return true;
	}
	return false;
}

/* Where the category is a field, it may be any of the process's strings. */
static uint32_t key_detail_kinds(const struct gt_tape_process *process,
				 const struct gt_process *facts)
{
	uint32_t kinds = 0, varying = 0;

	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&process->layouts, entry));) {
		const struct gt_layout *layout = (const struct gt_layout *)entry->value;
		uint32_t kind = layout->kind < GT_EVENT_KINDS ? GT_KIND_BIT(layout->kind) : 0;

		kinds |= kind &
			 gt_key_detail_kinds(facts, gt_category_detail_kinds(layout->category));
		if (layout->kind != GT_EVENT_MARKER && has_role(layout, GT_ROLE_CATEGORY))
			varying |= kind;
	}
	for (size_t number = 1; varying && number <= process->strings.count; number++)
		kinds |= varying &
			 gt_key_detail_kinds(facts, gt_category_detail_kinds(
							    gt_tape_string(process, number).bytes));
	return process->other_strings.count ? kinds | varying : kinds;
}

/* The kinds of the blocks that may describe graphs, which hold for the whole run. */
static uint32_t graph_node_kinds(const struct gt_tape_process *process)
{
	for (size_t number = 1; number <= process->strings.count; number++)
		if (strcmp(gt_tape_string(process, number).bytes, GT_CATEGORY_GRAPH_NODE) == 0)
			return GT_KIND_BIT(GT_EVENT_OTHER);
	return 0;
}

/* The callback may narrow the query's range as it goes. */
static int read_process(struct tape_source *self, struct gt_tape_decoder *decoder,
			const struct gt_query *query, struct gt_tape_pass *pass)
{
	const struct gt_tape_process *process = pass->process;
	uint32_t kinds = query->kinds ? query->kinds : UINT32_MAX;
	uint32_t detailed =
		query->key_details
			? key_detail_kinds(process,
					   &self->source.catalog->processes.items[pass->index])
			: 0;
	uint32_t timeless = kinds & GT_KIND_BIT(GT_EVENT_OTHER) ? graph_node_kinds(process) : 0;

	if (query->graph_launches && may_launch_graphs(process))
		kinds |= GT_KIND_BIT(GT_EVENT_CALL);
	for (size_t i = 0; i < process->blocks.count; i++) {
		size_t index = process->blocks.items[i];
		const struct gt_block *block = &process->file->blocks.items[index];

		if (block->kind != GT_BLOCK_EVENTS || !(block->kinds & kinds) ||
		    (query->bounded && !(block->kinds & timeless) &&
		     (block->last < query->from || block->first > query->to)))
			continue;
		gt_progress_report("reading", self->label, index, process->file->blocks.count);
		pass->details = query->details || block->kinds & (detailed | timeless);
		if (gt_tape_deliver_block(decoder, pass, index) < 0)
			return -1;
	}
	return gt_tape_deliver_unfinished(self->source.catalog, pass);
}

static int read_tape(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		     void *context, struct gt_error *err)
{
	struct tape_source *self = (struct tape_source *)source;
	struct gt_tape_decoder *decoder = gt_tape_decoder_create(source->catalog);
	int status = decoder ? 0 : gt_fail_memory(err);

	for (size_t i = 0; status == 0 && i < gt_tape_process_count(self->tape); i++) {
		struct gt_tape_pass pass = {gt_tape_process(self->tape, i),
					    self->indexes.items[i],
					    query->details,
					    deliver,
					    context,
					    err};

		if (!query->only_process || query->only_process == self->indexes.items[i] + 1)
			if (gt_query_owns(query, pass.index - self->first_index, self->index_count))
				status = read_process(self, decoder, query, &pass);
	}
	gt_tape_decoder_destroy(decoder);
	gt_progress_end();
	return status < 0 ? -1 : update_catalog(self, err);
}

static void destroy(struct gt_source *source)
{
	struct tape_source *self = (struct tape_source *)source;

	gt_tape_close(self->tape);
	free(self->indexes.items);
	free(self->label);
	free(self);
}

struct gt_source *gt_tape_source_open(const char *path, const char *label,
				      struct gt_catalog *catalog, uint32_t file,
				      struct gt_error *err)
{
	struct tape_source *self = calloc(1, sizeof(*self));

	if (!self) {
		gt_error_set(err, "%s: out of memory", label);
		return NULL;
	}
	self->source = (struct gt_source){catalog, read_tape, .destroy = destroy};
	self->file = file;
	self->label = strdup(label);
	self->tape = gt_tape_open_into(path, &catalog->names, err);

	int status = !self->tape ? -1 : self->label ? 0 : gt_fail_memory(err);

	if (status == 0 && add_processes(self) < 0)
		status = gt_fail_memory(err);
	if (status == 0 && update_catalog(self, err) == 0)
		return &self->source;
	destroy(&self->source);
	return NULL;
}

struct gt_tape *gt_tape_of_source(const struct gt_source *source)
{
	struct gt_tape *tape = ((const struct tape_source *)source)->tape;

	return gt_tape_pin_strings(tape) ? tape : NULL;
}
