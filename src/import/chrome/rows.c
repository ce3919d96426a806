/* Maps the pids and tids of a Chrome trace to processes, threads, devices and streams. */
#include "base/fuzzing.h"
#include "import/chrome/chrome.h"
#include "import/io/decimal.h"
#include "import/own_args.h"

#include <ctype.h>
#include <stdlib.h>

#define REMEMBERED_LAUNCHES GT_SIZE_OR_FUZZING(1 << 16, 64)
/* The key of the process that GPU work is given before any host event has been seen. */
#define UNNAMED_HOST INT64_MIN
/* In place of a launch's group. */
#define NO_WORK_YET UINT32_MAX
#define WORK_CAME_FIRST (UINT32_MAX - 1)

/* The number that a pid or tid stands for. One that is text is also its `name`. */
static int64_t id_of(struct gt_chrome *chrome, struct gt_json_value value, gt_name *name)
{
	int64_t id;

	if (GT_LIKELY(gt_decimal_scaled(value.text, 0, &id)))
		return id;
	if (value.type == GT_JSON_ABSENT)
		return 0;
	/* Paddle draws one thread as two rows, "12(Python)" and "12(C++)". */
	if (chrome->writer == GT_WRITER_PADDLE && gt_span_matches(value.text, "#(*)"))
		return gt_decimal_leading(value.text);
	*name = gt_chrome_name(chrome, value);

	uint64_t *number = gt_map_put(&chrome->invented_ids, *name, 0);

	chrome->import->catalog->failed |= !number;
	if (number && !*number)
		*number = chrome->invented_ids.count;
	return GT_INVENTED_ID + (int64_t)(number ? *number : 0);
}

static bool is_digit(char byte)
{
	return isdigit((unsigned char)byte);
}

/* The one number in a label; -1 where there are several, as in "[TP01-PP00]". */
static int32_t rank_in(struct gt_text label)
{
	if (!gt_span_matches(label, "*#*") || gt_span_matches(label, "*#*#*"))
		return -1;
	while (!is_digit(label.bytes[0]))
		label = gt_span_after(label, 1);
	return (int32_t)(gt_decimal_leading(label) & INT32_MAX);
}

/* Scripts that join ranks into one file keep their pids apart with a label: "[TP01] 4100",
 * "rank1_4100" or "4100 (rank 1)". */
static void find_part(struct gt_chrome *chrome, struct gt_chrome_row_group *group)
{
	struct gt_text text = gt_catalog_text(chrome->import->catalog, group->name);
	struct gt_text label = text;
	struct gt_text pid = text;

	if (gt_span_matches(text, "[*#]*")) {
		label = gt_span_split(&pid, ']');
	} else if (!strcasestr(text.bytes, "rank")) {
		return;
	} else if (is_digit(text.bytes[0])) {
		while (is_digit(label.bytes[0]))
			label = gt_span_after(label, 1);
	} else {
		while (is_digit(label.bytes[label.size - 1]))
			label.size--;
		pid = gt_span_after(text, label.size);
	}
	if (!gt_span_matches(label, "*#*"))
		return;

	uint64_t *part =
		gt_map_put(&chrome->part_by_label, gt_import_name(chrome->import, label), 0);

	if (part && !*part && gt_array_push(&chrome->parts)) {
		*part = chrome->parts.count;
		chrome->parts.items[*part - 1] = (struct gt_chrome_host){.rank = rank_in(label)};
	}
	chrome->import->catalog->failed |= !part || !*part;
	group->part = part ? (uint32_t)*part : 0;
	pid = gt_span_trim(pid);
	if (pid.size && is_digit(pid.bytes[0]))
		group->true_pid = gt_decimal_leading(pid);
}

static struct gt_chrome_row_group *group_of(struct gt_chrome *chrome, int64_t pid, gt_name name)
{
	uint64_t *position = gt_map_put(&chrome->group_by_pid, (uint64_t)pid, 0);

	if (position && !*position && gt_array_push(&chrome->groups)) {
		*position = chrome->groups.count;
		chrome->groups.items[*position - 1] =
			(struct gt_chrome_row_group){pid, pid, .name = name};
		if (name)
			find_part(chrome, &chrome->groups.items[*position - 1]);
	}
	return position && *position ? &chrome->groups.items[*position - 1] : NULL;
}

static struct gt_chrome_row *find_row(struct gt_chrome *chrome,
				      const struct gt_chrome_record *record)
{
	gt_name group_name = 0;
	gt_name row_name = 0;
	int64_t pid = id_of(chrome, gt_chrome_field(record, GT_CHROME_PID), &group_name);
	int64_t tid = id_of(chrome, gt_chrome_field(record, GT_CHROME_TID), &row_name);
	uint64_t *position = gt_map_put(&chrome->row_by_ids, (uint64_t)pid, (uint64_t)tid);

	if (GT_UNLIKELY(position && !*position)) {
		struct gt_chrome_row_group *group = group_of(chrome, pid, group_name);
		struct gt_chrome_row *row = group ? gt_array_push(&chrome->rows) : NULL;

		if (!row)
			return NULL;
		*row = (struct gt_chrome_row){(uint32_t)(group - chrome->groups.items), tid,
					      .name = row_name};
		*position = chrome->rows.count;
	}
	return position ? &chrome->rows.items[*position - 1] : NULL;
}

struct gt_chrome_row *gt_chrome_row(struct gt_chrome *chrome, const struct gt_chrome_record *record)
{
	struct gt_text pid = gt_chrome_field(record, GT_CHROME_PID).text;
	struct gt_text tid = gt_chrome_field(record, GT_CHROME_TID).text;

	if (pid.size - 1 >= sizeof(uint64_t) || tid.size - 1 >= sizeof(uint64_t))
		return find_row(chrome, record);

	struct gt_chrome_recent *recent = gt_chrome_recent(chrome->recent_rows, pid, tid);

	if (GT_LIKELY(recent->value))
		return &chrome->rows.items[recent->value - 1];

	struct gt_chrome_row *row = find_row(chrome, record);

	recent->value = row ? (uint64_t)(row - chrome->rows.items) + 1 : 0;
	return row;
}

static struct gt_chrome_host *host_of(struct gt_chrome *chrome,
				      const struct gt_chrome_row_group *group)
{
	return GT_UNLIKELY(group->part) ? &chrome->parts.items[group->part - 1] : &chrome->host;
}

static uint32_t add_process(struct gt_chrome *chrome, const struct gt_chrome_row_group *group,
			    int64_t key)
{
	uint32_t process = gt_import_process(chrome->import, key);

	if (group->part)
		gt_import_process_at(chrome->import, process)->rank = host_of(chrome, group)->rank;
	return process;
}

static uint32_t latest_host(struct gt_chrome *chrome, const struct gt_chrome_row_group *group)
{
	struct gt_chrome_host *host = host_of(chrome, group);

	if (GT_UNLIKELY(!host->known)) {
		host->known = host->unnamed = true;
		host->process = add_process(chrome, group, UNNAMED_HOST + group->part);
		gt_import_process_at(chrome->import, host->process)->pid = 0;
	}
	return host->process;
}

static uint32_t become_process(struct gt_chrome *chrome, struct gt_chrome_row_group *group)
{
	struct gt_chrome_host *host = host_of(chrome, group);

	group->is_process = true;
	group->process = host->unnamed ? host->process : add_process(chrome, group, group->pid);
	gt_import_process_at(chrome->import, group->process)->pid = group->true_pid;
	host->unnamed = false;
	host->known = true;
	return host->process = group->process;
}

static inline uint32_t own_process(struct gt_chrome *chrome, struct gt_chrome_row_group *group)
{
	return GT_LIKELY(group->is_process) ? group->process : become_process(chrome, group);
}

/* NULL when out of memory, which only makes the owner a worse guess. */
static inline struct gt_chrome_launch *launch_of(struct gt_chrome *chrome, uint64_t correlation)
{
	if (GT_UNLIKELY(!chrome->launches))
		chrome->launches = calloc(REMEMBERED_LAUNCHES, sizeof(*chrome->launches));
	return chrome->launches ? &chrome->launches[correlation % REMEMBERED_LAUNCHES] : NULL;
}

/* PyTorch files GPU work under the device's number, and does not say who launched it. A file has
 * one process unless it was joined; then a label says whose it is, or the launch came shortly
 * before, or failing that the work follows its process's other events. Ranks count correlation ids
 * alike, so a launch that is already matched is another rank's. */
static uint32_t owner_of(struct gt_chrome *chrome, uint32_t group_index, uint64_t correlation)
{
	const struct gt_chrome_row_group *group = &chrome->groups.items[group_index];

	if (group->has_owner) {
		struct gt_chrome_row_group *owner = group_of(chrome, group->owner_pid, 0);

		if (owner)
			return own_process(chrome, owner);
		chrome->import->catalog->failed = true;
	}

	struct gt_chrome_launch *launch =
		correlation && !group->part ? launch_of(chrome, correlation) : NULL;

	if (!launch)
		return latest_host(chrome, group);
	if (launch->correlation == correlation &&
	    (launch->group == NO_WORK_YET || launch->group == group_index))
		launch->group = group_index;
	else
		*launch = (struct gt_chrome_launch){correlation, latest_host(chrome, group),
						    .group = WORK_CAME_FIRST};
	launch->awaits_work = false;
	chrome->owners_guessed |= launch->contested;
	return launch->process;
}

static void note_host_event(struct gt_chrome *chrome, const struct gt_chrome_row_group *group,
			    const struct gt_event *event)
{
	struct gt_chrome_launch *launch =
		event->kind == GT_EVENT_CALL ? launch_of(chrome, event->correlation) : NULL;

	if (launch &&
	    (launch->correlation != event->correlation || launch->process != event->process))
		*launch = (struct gt_chrome_launch){
			event->correlation, event->process, !!(event->flags & GT_EVENT_LAUNCHES),
			launch->correlation == event->correlation && launch->awaits_work,
			NO_WORK_YET};
	host_of(chrome, group)->process = event->process;
}

/* Rows of different groups that land in one process may share a tid. */
static int64_t thread_of(const struct gt_chrome *chrome, const struct gt_chrome_row *row)
{
	enum gt_pid_role role = chrome->groups.items[row->group].role;

	if (role == GT_PID_TF1_OPS)
		return GT_INVENTED_ID / 2 + (row - chrome->rows.items);
	return row->tid;
}

void gt_chrome_place(struct gt_chrome *chrome, struct gt_chrome_row *row, bool foreign_pid,
		     struct gt_event *event)
{
	struct gt_chrome_row_group *group = &chrome->groups.items[row->group];
	bool on_device = event->flags & GT_EVENT_ON_DEVICE;

	group->used = true;
	if (on_device || foreign_pid || group->has_owner ||
	    (group->role > GT_PID_XLA_HOST || (group->is_device && !group->is_process))) {
		group->is_device |= on_device;
		event->process = owner_of(chrome, row->group, on_device ? event->correlation : 0);
		group = &chrome->groups.items[row->group];
		group->process = group->is_process ? group->process : event->process;
		group->device = on_device ? event->device : group->device;
	} else {
		event->process = own_process(chrome, group);
		note_host_event(chrome, group, event);
	}
	event->thread = on_device ? 0 : thread_of(chrome, row);
	if (event->kind == GT_EVENT_COUNTER || event->kind == GT_EVENT_FLOW)
		return;
	row->drawn = true;
	row->track =
		on_device ? (struct gt_track){GT_TRACK_STREAM, event->process, event->device,
					      event->stream, 0}
			  : (struct gt_track){GT_TRACK_THREAD, event->process, .id = event->thread};
}

/* What gputape's own export says of a process. */
static void read_process_facts(struct gt_chrome *chrome, struct gt_json_value args,
			       uint32_t process)
{
	struct gt_json json = gt_json_inside(args, GT_JSON_OBJECT);

	for (struct gt_json_member fact; gt_json_member(&json, &fact);)
		gt_own_process_fact(chrome->import, process, fact.key.text,
				    gt_json_text(fact.value, &chrome->text));
}

static void name_group(struct gt_chrome *chrome, struct gt_chrome_row_group *group,
		       struct gt_json_value args)
{
	struct gt_import *import = chrome->import;

	group->name = gt_chrome_name(chrome, gt_json_get(args, "name"));
	group->owner_pid = gt_json_integer(gt_json_get(args, "owner_pid"), INT64_MIN);
	group->has_owner = group->owner_pid != INT64_MIN;
	if (group->has_owner && group->owner_pid == group->pid)
		read_process_facts(chrome, args, own_process(chrome, group));
	if (group->has_owner || group->role)
		return;

	struct gt_text name = gt_catalog_text(import->catalog, group->name);

	gt_chrome_find_role(chrome, group);
	if (group->used && group->role && !group->is_device)
		gt_import_warn(import,
			       "the events of \"%.100s\" come before its name, so they were taken "
			       "for host functions; move the \"M\" events to the front",
			       name.bytes);
}

/* Ascend numbers its devices nowhere else. */
static void label_group(struct gt_chrome_row_group *group, struct gt_text label)
{
	if (!gt_span_matches(label, "NPU #"))
		return;
	group->has_device_label = true;
	group->device = (int32_t)gt_decimal_leading(gt_span_past(label, " "));
}

int gt_chrome_metadata(struct gt_chrome *chrome, const struct gt_chrome_record *record)
{
	struct gt_text what = gt_chrome_field(record, GT_CHROME_NAME).text;
	struct gt_json_value args = gt_chrome_field(record, GT_CHROME_ARGS);
	struct gt_chrome_row *row = gt_chrome_row(chrome, record);

	if (!row)
		return gt_fail_memory(chrome->import->err);
	if (gt_span_is(what, "process_name")) {
		name_group(chrome, &chrome->groups.items[row->group], args);
	} else if (gt_span_is(what, "thread_name")) {
		struct gt_text name = gt_span_trim(
			gt_json_text_or_empty(gt_json_get(args, "name"), &chrome->text));

		row->name = gt_import_name(chrome->import, name);
		row->xla = gt_xla_row_named(name);
	} else if (gt_span_is(what, "process_labels")) {
		label_group(&chrome->groups.items[row->group], gt_json_get(args, "labels").text);
	} else if (gt_span_is(what, "trace_buffer_overflowed")) {
		gt_import_damage(chrome->import, "Chrome's buffer was full, so the latest events "
						 "are missing; record for less time");
	}
	return 0;
}

void gt_chrome_name_tracks(struct gt_chrome *chrome)
{
	struct gt_import *import = chrome->import;

	if (chrome->owners_guessed)
		gt_import_warn(
			import,
			"several processes use the same correlation ids at once, so GPU work "
			"may be given to the wrong one; give each rank's own file");
	/* A joined file keeps the first rank's heading. */
	if (chrome->parts.count > 1)
		import->facts.rank = -1;
	for (size_t i = 0; i < chrome->groups.count; i++) {
		const struct gt_chrome_row_group *group = &chrome->groups.items[i];

		if (group->is_process && group->name)
			gt_import_process_at(import, group->process)->name = group->name;
	}
	for (size_t i = 0; i < chrome->rows.count && !import->catalog->failed; i++) {
		const struct gt_chrome_row *row = &chrome->rows.items[i];
		const struct gt_chrome_row_group *group = &chrome->groups.items[row->group];
		struct gt_track track = row->track;
		bool is_tf1 = group->role >= GT_PID_TF1_OPS && group->role <= GT_PID_TF1_REPEATS;

		track.name = !row->name && is_tf1 ? group->name : row->name;
		if (row->drawn && track.name)
			gt_catalog_set_track(import->catalog, track);
		if (row->drawn && track.kind == GT_TRACK_STREAM &&
		    (uint32_t)track.device < GT_COUNT_OF(chrome->device_names))
			gt_import_name_device(import, track.process, track.device,
					      chrome->device_names[track.device]);
	}
}
