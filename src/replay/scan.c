#include "replay/scan.h"

#include "replay/pass.h"
#include "replay/pointers.h"

/* Exactly one of `from` and `to` is set. A tensor may lie in several mappings. */
static int move_range(struct gt_pass *pass, uint64_t address, const char *from, char *to,
		      size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		const struct gt_allocation *in = gt_memory_find(&pass->walk.memory, address + done);

		if (!in)
			return gt_fail(pass->err, "a tensor lies outside all allocations");
		uint64_t offset = address + done - in->address;

		part = GT_MIN(GT_MIN(size - done, in->size - offset), GT_BLOB_LIMIT);
		GT_TRY(from ? gt_pass_write_memory(pass, in, offset, from + done, part)
			    : gt_pass_read_memory(pass, in, offset, to + done, part));
	}
	return 0;
}

int gt_pass_read_range(struct gt_pass *pass, uint64_t address, void *bytes, size_t size)
{
	return move_range(pass, address, NULL, bytes, size);
}

int gt_pass_write_range(struct gt_pass *pass, uint64_t address, const void *bytes, size_t size)
{
	return move_range(pass, address, bytes, NULL, size);
}

int gt_elements_next(struct gt_elements *it)
{
	const struct gt_region *region = it->region;
	size_t width = gt_number_formats[region->type].width;
	char *piece = it->pass->scratch;

	if (it->bytes && ++it->index < it->end) {
		it->bytes += width;
	} else {
		if (it->bytes && it->writes)
			GT_TRY(gt_pass_write_range(it->pass, region->address + it->first * width,
						   piece, (it->end - it->first) * width));
		it->first = it->end;
		it->end = GT_MIN(it->first + GT_BLOB_LIMIT / width, gt_region_elements(region));
		if (it->first == it->end)
			return 0;
		GT_TRY(gt_pass_read_range(it->pass, region->address + it->first * width, piece,
					  (it->end - it->first) * width));
		it->bytes = piece;
	}
	it->value = gt_number_value(region->type, it->bytes);
	return 1;
}

static int scan_here(struct gt_pass *pass, const struct gt_region *region,
		     struct gt_contents *contents)
{
	struct gt_range pointers = gt_pointer_bounds(&pass->walk.memory);

	for (uint64_t offset = 0; offset < region->size; offset += GT_BLOB_LIMIT) {
		size_t size = GT_MIN(region->size - offset, GT_BLOB_LIMIT);

		GT_TRY(gt_pass_read_range(pass, region->address + offset, pass->scratch, size));
		if (pass->scans.masked)
			gt_contents_mask(pass->scratch, size, pass->scans.masked);
		gt_contents_add(contents, region->type, pointers, offset, pass->scratch, size);
	}
	return 0;
}

/* Its slots are on one device, and its kernel reads no image. */
static bool device_can_scan(const struct gt_pass *pass, const struct gt_region *region)
{
	const struct gt_allocation *in = gt_memory_find(&pass->walk.memory, region->address);

	return pass->backend->scan && pass->plan->devices.count == 1 && in &&
	       gt_allocation_kind(in) != GT_MEMORY_IMAGE &&
	       gt_memory_covers(&pass->walk.memory, region->address, region->size);
}

/* Returns 0 if the back end declines. */
static int scan_on_device(struct gt_pass *pass, uint64_t stream, const struct gt_region *regions,
			  size_t count, size_t first_result)
{
	struct gt_scans *scans = &pass->scans;
	bool compiles = !scans->has_kernel, was_paused = pass->progress->watchdog_paused;

	if (scans->waiting.count + count > GT_SCAN_SLOTS)
		GT_TRY(gt_scan_collect(pass));
	if (compiles) {
		GT_TRY(gt_pass_synchronize(pass));
		pass->progress->watchdog_paused = true;
	}
	gt_pass_note_work(pass, stream);
	int status = pass->backend->scan(pass->state, stream, regions, count,
					 gt_pointer_bounds(&pass->walk.memory), scans->masked,
					 scans->waiting.count, pass->err);

	/* The host's own work is done when it returns. */
	if (status > 0 && (compiles || stream == GT_STREAM_HOST))
		GT_TRY(gt_pass_synchronize(pass));
	pass->progress->watchdog_paused = was_paused;
	scans->has_kernel |= status > 0;
	for (size_t i = 0; status > 0 && i < count; i++) {
		if (!gt_array_push(&scans->waiting))
			return gt_fail_memory(pass->err);
		scans->waiting.items[scans->waiting.count - 1] = first_result + i;
	}
	return status;
}

int gt_scan_queue(struct gt_pass *pass, uint64_t stream, const struct gt_region *regions,
		  size_t count)
{
	size_t first = pass->scans.results.count;

	for (size_t i = 0; i < count; i++)
		if (!gt_array_push(&pass->scans.results))
			return gt_fail_memory(pass->err);
	for (size_t at = 0, run; at < count; at += GT_MAX(run, 1)) {
		run = 0;
		while (run < GT_SCAN_BATCH && at + run < count &&
		       device_can_scan(pass, &regions[at + run]))
			run++;
		int status = run ? scan_on_device(pass, stream, regions + at, run, first + at) : 0;

		GT_TRY(status);
		for (size_t i = at; !status && i < at + GT_MAX(run, 1); i++)
			GT_TRY(scan_here(pass, &regions[i], &pass->scans.results.items[first + i]));
	}
	return 0;
}

int gt_scan_collect(struct gt_pass *pass)
{
	struct gt_scans *scans = &pass->scans;
	struct gt_contents *slots = (struct gt_contents *)pass->scratch;
	size_t count = scans->waiting.count;

	_Static_assert(GT_SCAN_SLOTS * sizeof(*slots) <= GT_BLOB_LIMIT, "the scratch is too small");
	if (!count)
		return 0;
	scans->waiting.count = 0;
	GT_TRY(gt_pass_synchronize(pass));
	GT_TRY(pass->backend->collect_scans(pass->state, slots, count, pass->err));
	for (size_t i = 0; i < count; i++)
		scans->results.items[scans->waiting.items[i]] = slots[i];
	return 0;
}

int gt_scan_now(struct gt_pass *pass, const struct gt_region *regions, size_t count,
		struct gt_contents *contents)
{
	size_t first = pass->scans.results.count;
	/* Behind the one stream that has work, a scan needs no wait of its own. */
	uint64_t stream = pass->busy_stream == GT_NEVER ? GT_STREAM_HOST : pass->busy_stream;

	if (stream == GT_STREAM_HOST)
		GT_TRY(gt_pass_synchronize(pass));
	GT_TRY(gt_scan_queue(pass, stream, regions, count));
	GT_TRY(gt_scan_collect(pass));
	if (count)
		memcpy(contents, pass->scans.results.items + first, count * sizeof(*contents));
	pass->scans.results.count = first;
	return 0;
}
