/* Reads back what the program read back, and compares it with what the program saw. */
#include "base/file.h"
#include "replay/job/staging.h"
#include "replay/regions.h"
#include "replay/threads.h"
#include "replay/tolerance.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT_LIMIT (64u << 20)

/* One that waits for its GT_OP_EXPECT. Digests decide whether it is the same. Its bytes serve only
 * to look into a difference: they stay in memory while that is cheap, and otherwise go to a file if
 * they will be compared as numbers. */
struct gt_readback {
	struct gt_difference place;
	bool follows_skipped_kernel; /* A kernel before it was left out. */
	bool follows_launch;
	uint64_t site;
	struct gt_contents contents; /* For the pass's observations, as is the next. */
	bool may_hold_floats;
	char *kept;
	uint64_t spilled_at; /* Or GT_NEVER. */
	struct gt_digest digests[];
};

struct gt_readbacks {
	struct gt_map pending; /* By check. */
	uint64_t count;
	uint64_t kept_bytes;
	int spill; /* -1 until it is needed. */
	uint64_t spill_size;
	char *reloaded; /* A piece from there. */
};

static void release(struct gt_readbacks *all, struct gt_readback *readback)
{
	if (readback->kept)
		all->kept_bytes -= readback->place.size;
	free(readback->kept);
	free(readback);
}

static int choose_storage(struct gt_pass *pass, struct gt_readback *readback)
{
	struct gt_readbacks *all = pass->readbacks;
	uint64_t size = readback->place.size;

	readback->spilled_at = GT_NEVER;
	if (size <= GT_PAYLOAD_INLINE ||
	    (size <= GT_BLOB_LIMIT && all->kept_bytes + size <= KEPT_LIMIT)) {
		if (!(readback->kept = malloc(size)))
			return gt_fail_memory(pass->err);
		all->kept_bytes += size;
	} else if (gt_pass_learns_types(pass)) {
		if (all->spill < 0 && (all->spill = gt_file_temporary(pass->err)) < 0)
			return -1;
		readback->spilled_at = all->spill_size;
		all->spill_size += size;
	}
	return 0;
}

/* Takes a pending read-back out of the table, once its bytes have arrived. */
static int take(struct gt_pass *pass, uint64_t check, struct gt_readback **readback)
{
	struct gt_readbacks *all = pass->readbacks;

	*readback = all ? (struct gt_readback *)gt_map_get(&all->pending, check, 0) : NULL;
	if (!*readback)
		return 0;
	GT_TRY(gt_threads_await(pass->threads, true, pass->err));
	GT_TRY(gt_staging_await(pass, *readback));
	gt_map_remove(&all->pending, check, 0);
	return 0;
}

int gt_pass_read_back(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_box box = {op->readback.from, op->readback.extent};
	const struct gt_allocation *in = gt_memory_find(&pass->walk.memory, box.place.address);
	uint64_t size = gt_extent_size(box.extent);
	struct gt_readback *readback;

	GT_TRY(take(pass, op->readback.check, &readback));
	if (readback) {
		pass->totals->skipped++;
		release(pass->readbacks, readback);
	}
	if (!pass->readbacks && (pass->readbacks = calloc(1, sizeof(*pass->readbacks))))
		pass->readbacks->spill = -1;
	readback =
		calloc(1, sizeof(*readback) + gt_payload_pieces(size) * sizeof(struct gt_digest));
	if (!pass->readbacks || !readback ||
	    !gt_map_set(&pass->readbacks->pending, op->readback.check, 0, (uint64_t)readback)) {
		free(readback);
		return gt_fail_memory(pass->err);
	}
	readback->place = (struct gt_difference){.index = pass->walk.index,
						 .number = pass->readbacks->count++,
						 .range = {box.place.address, gt_box_span(box)},
						 .allocation = {in->address, in->size},
						 .size = size};
	readback->place.type = gt_type_at(pass, readback->place.range);
	if (size % gt_number_formats[readback->place.type].width)
		readback->place.type = GT_UNTYPED;
	readback->site = gt_hash((uint64_t[]){pass->last_launched, size, readback->place.type}, 24);
	readback->follows_skipped_kernel = pass->has_skipped;
	readback->follows_launch = pass->has_launched;
	GT_TRY(choose_storage(pass, readback));
	struct gt_task task = {.op = *op, .readback = readback};
	int is_staged = pass->staging ? gt_staging_read_back(pass, &task) : 0;

	return is_staged ? GT_MIN(is_staged, 0) : gt_pass_submit(pass, &task);
}

static bool may_hold_floats(enum gt_number_type type, const char *bytes, size_t size)
{
	for (size_t at = 0; !type && at < size; at += 4) {
		int32_t word = 0;

		memcpy(&word, bytes + at, GT_MIN(size - at, 4));
		if (!gt_is_small_integer(word) || size % 4)
			return true;
	}
	return gt_number_is_float(type) || type == GT_NUMBER_UINT8;
}

int gt_pass_fetch_readback(struct gt_pass *pass, const struct gt_task *task, char *scratch,
			   bool has_come, struct gt_error *err)
{
	struct gt_box box = {task->op.readback.from, task->op.readback.extent};
	struct gt_readback *readback = task->readback;
	char *bytes = readback->kept ? readback->kept : scratch;

	for (size_t piece = 0; piece < gt_payload_pieces(readback->place.size); piece++) {
		size_t size = gt_piece_size(readback->place.size, piece);

		if (!has_come)
			GT_TRY(gt_pass_move_piece(pass, task->op.readback.stream, box, piece, NULL,
						  bytes, err));
		else if (readback->kept)
			memcpy(bytes, scratch, size);
		else
			bytes = scratch + piece * GT_BLOB_LIMIT;
		readback->digests[piece] = gt_digest_of(bytes, size);
		if (pass->observations)
			gt_contents_add(&readback->contents,
					readback->place.type ?: GT_NUMBER_FLOAT32,
					(struct gt_range){0}, piece * GT_BLOB_LIMIT, bytes, size);
		readback->may_hold_floats |=
			pass->observations && may_hold_floats(readback->place.type, bytes, size);
		if (readback->spilled_at != GT_NEVER &&
		    gt_pwrite_all(pass->readbacks->spill, bytes, size,
				  readback->spilled_at + piece * GT_BLOB_LIMIT) < 0)
			return gt_fail(err, "cannot keep a read-back in %s: %s; set TMPDIR",
				       gt_temp_folder(), strerror(errno));
	}
	return 0;
}

static struct gt_digest expected_digest(const struct gt_op *op, size_t piece)
{
	struct gt_digest digest;

	if (op->expect.size <= GT_PAYLOAD_INLINE)
		return gt_digest_of(op->tail.bytes, op->tail.size);
	memcpy(&digest, op->tail.bytes + piece * sizeof(digest), sizeof(digest));
	return digest;
}

static bool has_piece(const struct gt_pass *pass, const struct gt_op *op, size_t piece)
{
	return op->expect.size <= GT_PAYLOAD_INLINE ||
	       gt_tape_has_blob(pass->plan->process, expected_digest(op, piece));
}

/* Gives both sides of a piece, the expected one in the scratch space. Returns 0 if one is gone. */
static int load_piece(struct gt_pass *pass, const struct gt_readback *readback,
		      const struct gt_op *op, size_t piece, const char **got)
{
	struct gt_readbacks *all = pass->readbacks;
	size_t size = gt_piece_size(op->expect.size, piece);

	if ((!readback->kept && readback->spilled_at == GT_NEVER) || !has_piece(pass, op, piece))
		return 0;
	GT_TRY(gt_payload_read(pass->plan->process, op->tail, op->expect.size, piece, pass->scratch,
			       pass->err));
	*got = readback->kept;
	if (*got)
		return 1;
	if (!all->reloaded && !(all->reloaded = malloc(GT_BLOB_LIMIT)))
		return gt_fail_memory(pass->err);
	*got = all->reloaded;
	if (gt_pread_all(all->spill, all->reloaded, size,
			 readback->spilled_at + piece * GT_BLOB_LIMIT) != (ssize_t)size)
		return gt_fail(pass->err, "cannot read a file in %s: %s", gt_temp_folder(),
			       strerror(errno));
	return 1;
}

enum readback_match {
	SAME,
	TOLERATED,
	DIFFERENT,
	DIFFERENT_WITHOUT_DATA,
};

/* Returns an enum readback_match, or -1. */
static int compare(struct gt_pass *pass, struct gt_readback *readback, const struct gt_op *op)
{
	struct gt_tolerance tolerance = pass->options->tolerance;
	struct gt_difference *place = &readback->place;
	unsigned types = tolerance.on ? gt_tolerance_types(place->type, op->expect.size) : 0;
	enum readback_match comparison = SAME;

	for (size_t piece = 0; piece < gt_payload_pieces(op->expect.size); piece++) {
		size_t size = gt_piece_size(op->expect.size, piece), same = 0;
		const char *got = NULL;

		if (gt_digest_equal(readback->digests[piece], expected_digest(op, piece)))
			continue;
		int loaded = load_piece(pass, readback, op, piece, &got);

		if (loaded < 0)
			return -1;
		while (loaded && same < size && got[same] == pass->scratch[same])
			same++;
		if (comparison == SAME) {
			place->offset = piece * GT_BLOB_LIMIT + same;
			place->offset_is_exact = loaded;
		}
		if (!loaded) {
			place->elements = 0;
			return types ? DIFFERENT_WITHOUT_DATA : DIFFERENT;
		}
		if (place->type)
			gt_difference_measure(place, piece * GT_BLOB_LIMIT, got, pass->scratch,
					      size);
		types = gt_tolerance_check(tolerance, types, !place->type, got, pass->scratch,
					   size);
		comparison = types ? TOLERATED : DIFFERENT;
		gt_pass_heartbeat(pass);
	}
	return comparison;
}

static void count(struct gt_pass *pass, const struct gt_readback *readback,
		  enum readback_match comparison)
{
	const struct gt_replay_options *options = pass->options;
	struct gt_replay_result *result = &pass->progress->result;
	struct gt_replay_totals *totals = pass->totals;

	if (comparison >= DIFFERENT && readback->follows_skipped_kernel) {
		totals->skipped++;
		return;
	}
	totals->compared++;
	totals->after_launch += readback->follows_launch;
	totals->tolerated += comparison == TOLERATED;
	totals->guessed += comparison == TOLERATED && !readback->place.type;
	totals->without_data += comparison == DIFFERENT_WITHOUT_DATA;
	if (comparison < DIFFERENT)
		return;
	if ((!totals->different++ || readback->place.index < result->difference.index) &&
	    !pass->has_counted)
		result->difference = readback->place;
	if (options->divergence_share > 0 && totals->compared >= options->divergence_samples &&
	    (double)totals->different >= options->divergence_share * (double)totals->compared) {
		result->outcome = GT_OUTCOME_DIVERGED;
		gt_error_set(&result->message,
			     "%" PRIu64 " of %" PRIu64 " read-backs have differed",
			     totals->different, totals->compared);
		pass->ended = true;
	}
}

static int observe(struct gt_pass *pass, const struct gt_readback *readback, const struct gt_op *op,
		   enum readback_match comparison)
{
	struct gt_observation *seen = gt_array_reach(pass->observations, readback->place.number);
	uint64_t size = op->expect.size;

	if (!seen)
		return gt_fail_memory(pass->err);
	*seen = (struct gt_observation){readback->place,
					readback->site,
					.was_compared = true,
					.differs = comparison >= DIFFERENT,
					.may_hold_floats = readback->may_hold_floats,
					.got = readback->contents};
	for (size_t piece = 0; seen->differs && piece < gt_payload_pieces(size); piece++) {
		if (!has_piece(pass, op, piece))
			return 0;
		GT_TRY(gt_payload_read(pass->plan->process, op->tail, size, piece, pass->scratch,
				       pass->err));
		gt_contents_add(&seen->recorded, seen->place.type ?: GT_NUMBER_FLOAT32,
				(struct gt_range){0}, piece * GT_BLOB_LIMIT, pass->scratch,
				gt_piece_size(size, piece));
	}
	seen->has_recorded = seen->differs;
	return 0;
}

int gt_pass_expect(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_readback *readback;
	int status = take(pass, op->expect.check, &readback);

	if (status < 0 || !readback)
		return status;
	if (op->expect.size == readback->place.size)
		status = compare(pass, readback, op);
	else
		status = gt_fail(pass->err,
				 "it expects %" PRIu64 " bytes of a read-back of %" PRIu64
				 "; record the program again",
				 op->expect.size, readback->place.size);
	if (status >= 0)
		count(pass, readback, status);
	if (status >= 0 && pass->observations)
		status = observe(pass, readback, op, status);
	release(pass->readbacks, readback);
	if (!pass->readbacks->pending.count)
		pass->readbacks->spill_size = 0;
	return GT_MIN(status, 0);
}

void gt_pass_finish_readbacks(struct gt_pass *pass)
{
	struct gt_readbacks *all = pass->readbacks;

	if (!all)
		return;
	pass->totals->skipped += all->pending.count;
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&all->pending, entry));)
		release(all, (struct gt_readback *)entry->value);
	gt_map_finish(&all->pending);
	if (all->spill >= 0)
		close(all->spill);
	free(all->reloaded);
	free(all);
	pass->readbacks = NULL;
}
