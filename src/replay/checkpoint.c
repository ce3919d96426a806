#include "replay/checkpoint.h"

#include "base/clock.h"
#include "base/file.h"

#include <unistd.h>

/* Saving or restoring goes through the host and a file, at about a byte in a nanosecond. It must
 * take less than half the time that it spares, unless it takes next to none. */
#define NS_PER_BYTE 1
#define NEGLIGIBLE_BYTES (16u << 20)
/* A search that follows data back comes to need earlier steps. */
#define LEAD_SHARE 16

static bool is_given_up;

struct resuming {
	const struct gt_inspector *inspector;
	void *inspection;
	size_t step, restores_at, saves_at; /* The last two are 0 for never. */
	int64_t began;
};

/* Returns 1, or 0 if the file fails. */
static int move_memory(struct gt_pass *pass, int file, bool saves)
{
	uint64_t position = 0;

	for (size_t i = 0; i < pass->walk.memory.live.count; i++) {
		const struct gt_allocation *in = pass->walk.memory.live.items[i];

		for (uint64_t offset = 0; offset < in->size; offset += GT_BLOB_LIMIT) {
			size_t size = GT_MIN(in->size - offset, GT_BLOB_LIMIT);

			if (saves)
				GT_TRY(gt_pass_read_memory(pass, in, offset, pass->scratch, size));
			if (saves ? gt_pwrite_all(file, pass->scratch, size, position) < 0
				  : gt_pread_all(file, pass->scratch, size, position) !=
					    (ssize_t)size)
				return 0;
			if (!saves)
				GT_TRY(gt_pass_write_memory(pass, in, offset, pass->scratch, size));
			position += size;
		}
	}
	return 1;
}

static bool has_hidden_state(const struct gt_pass *pass)
{
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&pass->resident_code, entry));)
		if (!pass->backend->has_no_hidden_state ||
		    !pass->backend->has_no_hidden_state(pass->state, entry->key[0]))
			return true;
	return false;
}

static bool is_worthwhile(const struct gt_pass *pass, int64_t spared_ns)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < pass->walk.memory.live.count; i++)
		bytes += pass->walk.memory.live.items[i]->size;
	return bytes <= NEGLIGIBLE_BYTES || bytes * NS_PER_BYTE <= (uint64_t)spared_ns / 2;
}

static int save(struct gt_pass *pass, const struct resuming *it)
{
	struct gt_checkpoint made = {it->step, .file = -1};
	struct gt_error ignored;

	GT_TRY(gt_pass_synchronize(pass));
	if (!has_hidden_state(pass) && is_worthwhile(pass, gt_clock_monotonic() - it->began))
		made.file = gt_file_temporary(&ignored);
	int status = made.file < 0 ? 0 : move_memory(pass, made.file, true);

	pass->checkpoint->is_declined = status <= 0;
	if (made.file >= 0)
		gt_checkpoint_finish(status > 0 ? pass->checkpoint : &made);
	if (status > 0)
		*pass->checkpoint = made;
	return GT_MIN(status, 0);
}

static int restore(struct gt_pass *pass)
{
	int status = move_memory(pass, pass->checkpoint->file, false);

	pass->progress->has_resumed = true;
	return status ? GT_MIN(status, 0)
		      : gt_fail(pass->err, "cannot read a file in %s; set TMPDIR",
				gt_temp_folder());
}

static int call(struct gt_pass *pass, const struct gt_op *op,
		int (*hook)(struct gt_pass *, const struct gt_op *))
{
	struct resuming *it = pass->inspection;

	pass->inspection = it->inspection;
	int status = hook ? hook(pass, op) : 0;

	pass->inspection = it;
	return status;
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	struct resuming *it = pass->inspection;
	bool is_step = gt_op_uses_memory(op);

	pass->is_catching_up = it->restores_at && it->step + is_step <= it->restores_at;
	/* The path decides a condition. */
	pass->skips = it->step < it->restores_at &&
		      (is_step ? op->code != GT_OP_CONDITION : op->code == GT_OP_WAIT_VALUE);
	if (is_step && it->step && it->step == it->restores_at)
		GT_TRY(restore(pass));
	if (is_step && it->step && it->step == it->saves_at)
		GT_TRY(save(pass, it));
	it->step += is_step;
	return call(pass, op, it->inspector->before);
}

static int after(struct gt_pass *pass, const struct gt_op *op)
{
	return call(pass, op, ((struct resuming *)pass->inspection)->inspector->after);
}

int gt_checkpoint_round(struct gt_pass *pass, size_t first, size_t last,
			const struct gt_inspector *inspector, void *inspection)
{
	static const struct gt_inspector resumes = {before, after, .in_order = true};
	const struct gt_checkpoint *checkpoint = is_given_up ? NULL : pass->checkpoint;
	struct resuming it = {inspector, inspection, .began = gt_clock_monotonic()};
	size_t wanted = first - first / LEAD_SHARE;

	if (checkpoint && checkpoint->step <= first)
		it.restores_at = checkpoint->step;
	/* Only where that spares half of such a round. */
	if (checkpoint && !checkpoint->is_declined && 2 * wanted > last + it.restores_at &&
	    wanted > it.restores_at + first / LEAD_SHARE)
		it.saves_at = wanted;
	return gt_pass_round(pass, &resumes, &it);
}

bool gt_checkpoint_give_up(const struct gt_pass_progress *progress)
{
	enum gt_outcome outcome = progress->result.outcome;
	bool is_suspect = !is_given_up && progress->has_resumed && outcome != GT_OUTCOME_FINISHED &&
			  outcome != GT_OUTCOME_FOUND;

	is_given_up |= is_suspect;
	return is_suspect;
}

void gt_checkpoint_finish(struct gt_checkpoint *checkpoint)
{
	if (checkpoint->step)
		close(checkpoint->file);
	checkpoint->step = 0;
}
