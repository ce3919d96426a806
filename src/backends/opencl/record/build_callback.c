#include "backends/opencl/record/build_callback.h"

#include "runtime/record/recorder.h"

#include <stdlib.h>

struct race {
	gt_cl_notify_fn *notify;
	void *data;
	gt_cl_note_fn *note;
	const struct gt_call *call; /* NULL once the callback or the return has come. */
};

/* The second to arrive frees it. Of a refused call, the callback may never come. */
static void arrive(struct race *race, cl_program program)
{
	gt_record_lock();
	const struct gt_call *call = race->call;

	race->call = NULL;
	if (call && program)
		race->note(call, program);
	gt_record_unlock();
	if (!call)
		free(race);
}

static void run_callback(cl_program program, void *data)
{
	struct race *race = data;
	gt_cl_notify_fn *notify = race->notify;

	data = race->data;
	arrive(race, program);
	notify(program, data);
}

void gt_cl_proceed_noting(struct gt_call *call, gt_cl_notify_fn **notify, void **data,
			  const uint64_t *program, gt_cl_note_fn *note)
{
	struct race given = {*notify, *data, note, call};
	struct race *race = *notify ? malloc(sizeof(*race)) : NULL;

	if (race) {
		*race = given;
		*notify = run_callback;
		*data = race;
	}
	cl_program made = gt_call_proceed(call) ? (cl_program)*program : NULL;

	*notify = given.notify;
	*data = given.data;
	if (race) {
		arrive(race, made);
	} else if (made) {
		gt_record_lock();
		note(call, made);
		gt_record_unlock();
	}
}
