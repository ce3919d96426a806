/* A part is a series of rows, each after a head. The driver's own come first, so that the receiver
 * knows the names and processes when the analyses' rows arrive. */
#include "analysis/report_parts.h"

#include "analysis/team.h"

#include <stdlib.h>

#define OF_THE_DRIVER GT_ANALYSES

enum driver_row {
	ROW_END,
	ROW_NAME,
	ROW_PROCESS,
	ROW_TRACK,
	ROW_WARNING,
	ROW_EVENTS,
	ROW_NEEDS_WHOLE_READ,
	ROW_EXTENT,
};

struct part_row_head {
	uint16_t analysis;
	uint16_t tag;
	uint32_t size;
	struct gt_sort_key key;
};

struct gt_part_sender {
	struct gt_team *team;
	uint16_t analysis;
	struct gt_error *err;
	int status;
};

/* By the sender's numbers. */
struct gt_part_numbers {
	GT_ARRAY(gt_name) names;
	GT_ARRAY(uint32_t) processes;
};

static void put(struct gt_part_sender *sender, unsigned tag, struct gt_sort_key key,
		const void *bytes, size_t size)
{
	struct part_row_head head = {sender->analysis, (uint16_t)tag, (uint32_t)size, key};

	gt_team_move(sender->team, &head, sizeof(head));
	gt_team_move(sender->team, (void *)bytes, size);
}

void gt_send_rows(struct gt_part_sender *sender, unsigned tag, const void *rows, size_t count,
		  size_t size)
{
	for (size_t i = 0; i < count; i++)
		put(sender, tag, (struct gt_sort_key){(int64_t)i, 0}, (const char *)rows + i * size,
		    size);
}

void gt_send_sorted(struct gt_part_sender *sender, unsigned tag, struct gt_sorter *sorter)
{
	struct gt_sorted record;

	while (sorter && sender->status >= 0 &&
	       (sender->status = gt_sorter_next(sorter, &record, sender->err)) > 0)
		put(sender, tag, record.key, record.bytes, record.size);
}

static void put_catalog(struct gt_part_sender *sender, const struct gt_catalog *catalog)
{
	int64_t *keys = calloc(catalog->processes.count + 1, sizeof(*keys));

	if (!keys) {
		sender->status = gt_fail_memory(sender->err);
		return;
	}
	for (gt_name name = 1; name <= catalog->names.texts.count; name++) {
		struct gt_text text = gt_catalog_text(catalog, name);

		put(sender, ROW_NAME, (struct gt_sort_key){name, 0}, text.bytes, text.size);
	}
	for (struct gt_map_entry *entry = NULL;
	     (entry = gt_map_next(&catalog->process_by_key, entry));)
		if (entry->value)
			keys[entry->value - 1] = (int64_t)entry->key[1];
	for (size_t i = 0; i < catalog->processes.count; i++)
		put(sender, ROW_PROCESS, (struct gt_sort_key){(int64_t)i, keys[i]},
		    &catalog->processes.items[i], sizeof(struct gt_process));
	free(keys);
	gt_send_array(sender, ROW_TRACK, catalog->tracks);
	gt_send_array(sender, ROW_WARNING, catalog->distinct_warnings);
}

int gt_report_send(struct gt_report *report, struct gt_team *team)
{
	struct gt_part_sender sender = {team, OF_THE_DRIVER, report->err, 0};

	put_catalog(&sender, report->catalog);
	gt_send_value(&sender, ROW_EVENTS, report->events);
	gt_send_rows(&sender, ROW_NEEDS_WHOLE_READ, "", report->needs_whole_read, 0);
	gt_send_array(&sender, ROW_EXTENT, report->extents);
	for (sender.analysis = 0; sender.analysis < GT_ANALYSES; sender.analysis++)
		if (report->states[sender.analysis] && gt_analyses[sender.analysis]->send)
			gt_analyses[sender.analysis]->send(report, &sender);
	put(&sender, ROW_END, (struct gt_sort_key){0}, "", 0);
	return sender.status;
}

gt_name gt_received_name(const struct gt_part_row *row, int64_t name)
{
	return (size_t)name < row->numbers->names.count ? row->numbers->names.items[name] : 0;
}

uint32_t gt_received_process(const struct gt_part_row *row, int64_t process)
{
	return (size_t)process < row->numbers->processes.count
		       ? row->numbers->processes.items[process]
		       : 0;
}

/* Every rank knows a tape's processes, but only the one that read them knows their damage. */
static int take_process(struct gt_report *report, struct gt_part_numbers *numbers,
			const struct gt_part_row *row)
{
	struct gt_catalog *catalog = report->catalog;
	struct gt_process theirs = *(struct gt_process *)row->bytes;
	size_t known = catalog->processes.count;
	int64_t index = gt_catalog_process(catalog, theirs.file, row->key.minor);

	if (index < 0)
		return gt_fail_memory(report->err);
	struct gt_process *own = &catalog->processes.items[index];

	theirs.name = gt_received_name(row, theirs.name);
	theirs.command = gt_received_name(row, theirs.command);
	theirs.host = gt_received_name(row, theirs.host);
	theirs.boot_id = gt_received_name(row, theirs.boot_id);
	if ((size_t)index >= known)
		*own = theirs;
	own->incomplete |= theirs.incomplete;
	own->lost = GT_MAX(own->lost, theirs.lost);
	return gt_report_store(report, gt_array_reach(&numbers->processes, row->key.major),
			       (uint32_t)index);
}

static int take_own_row(struct gt_report *report, struct gt_part_numbers *numbers,
			const struct gt_part_row *row, size_t size)
{
	struct gt_catalog *catalog = report->catalog;
	struct gt_process_extent *extent = row->bytes;
	struct gt_track *track = row->bytes;

	switch (row->tag) {
	case ROW_NAME:
		return gt_report_store(report, gt_array_reach(&numbers->names, row->key.major),
				       gt_names_add(&catalog->names, row->bytes, size));
	case ROW_PROCESS:
		return take_process(report, numbers, row);
	case ROW_TRACK:
		track->process = gt_received_process(row, track->process);
		track->name = gt_received_name(row, track->name);
		gt_catalog_set_track(catalog, *track);
		return 0;
	case ROW_WARNING:
		gt_catalog_warn(
			catalog, "%s",
			gt_catalog_text(catalog, gt_received_name(row, *(gt_name *)row->bytes))
				.bytes);
		return 0;
	case ROW_EVENTS:
		report->events += *(int64_t *)row->bytes;
		return 0;
	case ROW_NEEDS_WHOLE_READ:
		report->needs_whole_read = true;
		return 0;
	default:
		if (!extent->kinds)
			return 0;
		return gt_report_store(
			report,
			gt_array_reach(&report->extents, gt_received_process(row, row->key.major)),
			*extent);
	}
}

int gt_report_receive(struct gt_report *report, struct gt_team *team)
{
	struct gt_part_numbers numbers = {0};
	struct gt_buffer room = {0};
	int status = 0;

	for (struct part_row_head head; !status;) {
		gt_team_move(team, &head, sizeof(head));
		if (head.analysis == OF_THE_DRIVER && head.tag == ROW_END)
			break;
		struct gt_part_row row = {head.tag, head.key,
					  gt_buffer_reserve(&room, head.size + 1), &numbers};

		if (!row.bytes) {
			status = gt_fail_memory(report->err);
			break;
		}
		gt_team_move(team, row.bytes, head.size);
		status = head.analysis == OF_THE_DRIVER
				 ? take_own_row(report, &numbers, &row, head.size)
				 : gt_analyses[head.analysis]->receive(report, &row);
	}
	gt_buffer_finish(&room);
	free(numbers.names.items);
	free(numbers.processes.items);
	return status;
}
