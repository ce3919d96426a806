#include "replay/job/crew.h"

#include "base/clock.h"
#include "base/job.h"
#include "base/progress.h"
#include "base/text.h"
#include "replay/job/meeting.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a launcher's processes to start or show life, as a multiple of the watchdog's least limit. */
#define PATIENCE_FACTOR 12
#define LEAST_LIMIT_MS 10000
/* For starting a driver, compiling, and making communicators. */
#define PAUSE_LIMIT_NS (600 * GT_NS_PER_S)
/* For the others to get as far as they can once one rank has faulted. */
#define GRACE_NS (500 * GT_NS_PER_MS)
/* A longer gap between two looks means that the job was suspended, and counts as this. */
#define GAP_LIMIT_NS (500 * GT_NS_PER_MS)

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t caught;

static void catch_signal(int number)
{
	caught = number;
}

/* The folder may hold much data. */
static void catch_signals(void)
{
	for (size_t i = 0; i < GT_COUNT_OF(ending_signals); i++)
		if (signal(ending_signals[i], catch_signal) == SIG_IGN)
			signal(ending_signals[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

int gt_crew_heed_signals(struct gt_error *err)
{
	return caught ? gt_fail(err, "interrupted") : 0;
}

static int pause_or_fail(unsigned *looks, struct gt_error *err)
{
	gt_meeting_pause(looks);
	return gt_crew_heed_signals(err);
}

static int64_t time_since(int64_t *looked)
{
	int64_t now = gt_clock_monotonic(), gap = *looked ? now - *looked : 0;

	*looked = now;
	return GT_MIN(gap, GAP_LIMIT_NS);
}

bool gt_crew_is_launched(void)
{
	return gt_job_size() > 1 && gt_job_rank() < gt_job_size();
}

static int64_t patience_of(const struct gt_crew *crew)
{
	uint64_t limit = crew->options->watchdog_ms;

	return (!limit || limit == GT_WATCHDOG_SCALED ? LEAST_LIMIT_MS : GT_MIN(limit, INT32_MAX)) *
	       PATIENCE_FACTOR * GT_NS_PER_MS;
}

/* Machines that have the tape in common are likely to have its folder too. */
static void name_folder(struct gt_crew *crew)
{
	struct gt_buffer identity = {0};
	char tape[PATH_MAX];
	const char *parent = crew->meet_in;

	if (!parent)
		parent = gt_job_local_size() < gt_job_size() && realpath(crew->tape, tape)
				 ? dirname(tape)
				 : gt_temp_folder();
	gt_job_identity(&identity);
	snprintf(crew->folder, sizeof(crew->folder), "%.3900s/gputape-replay-%u-%s", parent,
		 getuid(), gt_buffer_string(&identity));
	gt_buffer_finish(&identity);
}

static bool has_own_folder(const struct gt_crew *crew)
{
	struct stat facts;

	return lstat(crew->folder, &facts) == 0 && S_ISDIR(facts.st_mode) &&
	       facts.st_uid == geteuid() && !(facts.st_mode & S_IWOTH);
}

static void *signal_life(void *argument)
{
	struct gt_crew *crew = argument;
	struct gt_meeting_path path = gt_meeting_path(crew->folder, "alive", 0, gt_job_rank());
	struct gt_sign_of_life sign = crew->own;
	struct gt_error ignored;
	int64_t signalled = 0;

	for (unsigned looks = 0; crew->signals; gt_meeting_pause(&looks)) {
		int64_t now = gt_clock_monotonic();

		if (sign.count && now - signalled < GT_MIN(patience_of(crew) / 8, GT_NS_PER_S))
			continue;
		sign.count += has_own_folder(crew) &&
			      gt_meeting_put(path, &sign, sizeof(sign), &ignored) == 0;
		signalled = now;
	}
	unlink(path.text);
	return NULL;
}

static int start_signalling(struct gt_crew *crew, struct gt_error *err)
{
	char machine[256] = "";
	int64_t seed[] = {getpid(), gt_clock_read(CLOCK_REALTIME)};

	gethostname(machine, sizeof(machine) - 1);
	crew->own = (struct gt_sign_of_life){gt_hash(seed, sizeof(seed)),
					     .machine = gt_hash_string(machine)};
	crew->signals = true;
	if (pthread_create(&crew->signaller, NULL, signal_life, crew) == 0)
		return 0;
	crew->signals = false;
	return gt_fail(err, "cannot start a thread");
}

/* Fails once a member has shown no life for too long. */
static int look_at(const struct gt_crew *crew, size_t member, struct gt_life_watch *watch,
		   struct gt_error *err)
{
	struct gt_sign_of_life sign = watch->last;

	gt_meeting_get(gt_meeting_path(crew->folder, "alive", 0, member), &sign, sizeof(sign));
	watch->silent_ns += time_since(&watch->looked);
	if (memcmp(&sign, &watch->last, sizeof(sign)) != 0)
		watch->silent_ns = 0;
	watch->last = sign;
	if (watch->silent_ns < patience_of(crew))
		return 0;
	return gt_fail(err,
		       "the gputape of rank %zu has not shown itself in %s for %s; start one for "
		       "each rank, and give --meet-in a folder that all machines share",
		       member, crew->folder, gt_label_duration(watch->silent_ns).text);
}

static void answer_for(const struct gt_crew *crew, uint64_t order, size_t member, const char *why)
{
	struct gt_answer answer = {.result.outcome = GT_OUTCOME_ERROR};
	struct gt_meeting_path path = gt_meeting_path(crew->folder, "answer", order, member);

	gt_error_set(&answer.result.message, "its replay ended without an answer: %s", why);
	if (access(path.text, F_OK) < 0)
		gt_meeting_put(path, &answer, sizeof(answer), &answer.result.message);
}

/* Returns its pid, or -1. */
static pid_t start_task(const struct gt_crew *crew, size_t member, struct gt_error *err)
{
	struct gt_buffer command = {0};
	char **words = gt_own_command(&command, err), value[PATH_MAX + 32];
	pid_t parent = getpid(), child = -1;

	snprintf(value, sizeof(value), "%zu %s", member, crew->folder);
	fflush(NULL);
	if (words && (child = fork()) < 0)
		gt_error_set(err, "cannot start a process: %s", strerror(errno));
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() == parent && setenv(GT_TASK_VARIABLE, value, 1) == 0)
			execv("/proc/self/exe", words);
		_exit(127);
	}
	free(words);
	gt_buffer_finish(&command);
	return child;
}

static int reap(const struct gt_crew *crew, uint64_t order, size_t member, pid_t *task,
		struct gt_error *err)
{
	int status;

	if (*task <= 0 || waitpid(*task, &status, WNOHANG) <= 0)
		return 0;
	*task = 0;
	answer_for(crew, order, member,
		   WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "failed");
	if (access(gt_meeting_path(crew->folder, "answer", order, member).text, F_OK) == 0)
		return 0;
	return gt_fail(err, "cannot write in %s; choose another folder with --meet-in",
		       crew->folder);
}

static void kill_task(pid_t *task)
{
	if (*task > 0 && kill(*task, SIGKILL) == 0)
		waitpid(*task, NULL, 0);
	*task = 0;
}

int gt_crew_serve(struct gt_crew *crew, struct gt_error *err)
{
	size_t member = gt_job_rank();
	struct gt_life_watch leader = {0};
	struct gt_order order = {0}, next;
	unsigned looks = 0;
	pid_t task = 0;

	name_folder(crew);
	catch_signals();
	int status = start_signalling(crew, err);

	while (status >= 0 && order.kind != GT_ORDER_END) {
		if (has_own_folder(crew) &&
		    gt_meeting_get(gt_meeting_path(crew->folder, "task", 0, member), &next,
				   sizeof(next)) &&
		    next.nonce == crew->own.nonce && next.number != order.number) {
			kill_task(&task);
			order = next;
			looks = 0;
			if (order.kind != GT_ORDER_END &&
			    (task = start_task(crew, member, err)) < 0)
				answer_for(crew, order.number, member, err->message);
		} else if ((status = reap(crew, order.number, member, &task, err)) == 0 &&
			   (status = look_at(crew, 0, &leader, err)) >= 0) {
			status = pause_or_fail(&looks, err);
		}
	}
	kill_task(&task);
	/* A leader that was killed has left the folder. */
	crew->owns_folder =
		status < 0 && leader.silent_ns >= patience_of(crew) && has_own_folder(crew);
	return GT_MIN(status, 0);
}

static int await_servers(struct gt_crew *crew, struct gt_error *err)
{
	struct gt_member *members = crew->members.items;
	size_t missing = crew->members.count - 1;

	GT_TRY(start_signalling(crew, err));
	members[0].life.last = crew->own;
	for (unsigned looks = 0; missing;) {
		GT_TRY(pause_or_fail(&looks, err));
		missing = 0;
		for (size_t i = 1; i < crew->members.count; i++) {
			GT_TRY(look_at(crew, i, &members[i].life, err));
			missing += !members[i].life.last.nonce;
		}
	}
	for (size_t i = 0; i < crew->members.count; i++)
		crew->is_one_machine &= members[i].life.last.machine == crew->own.machine;
	return 0;
}

int gt_crew_gather(struct gt_crew *crew, struct gt_error *err)
{
	crew->is_launched = gt_crew_is_launched();
	crew->is_one_machine = true;
	catch_signals();
	if (crew->is_launched) {
		name_folder(crew);
		if (has_own_folder(crew))
			gt_temp_folder_remove(crew->folder);
	} else {
		snprintf(crew->folder, sizeof(crew->folder), "%.3900s/gputape-replay-XXXXXX",
			 crew->meet_in ?: gt_temp_folder());
	}
	if (crew->is_launched ? mkdir(crew->folder, 0700) < 0 : !mkdtemp(crew->folder))
		return gt_fail(err, "cannot make %s: %s; choose another folder with --meet-in",
			       crew->folder, strerror(errno));
	crew->owns_folder = true;
	return crew->is_launched ? await_servers(crew, err) : 0;
}

static bool is_served(const struct gt_crew *crew, size_t member)
{
	return crew->is_launched && member;
}

/* Among the members that run now, or under a launcher among all. */
static struct gt_seat seat_of(const struct gt_crew *crew, size_t member)
{
	const struct gt_member *members = crew->members.items;
	struct gt_seat seat = {.is_one_machine = crew->is_one_machine};

	for (size_t i = 0; i < crew->members.count; i++) {
		if (members[i].life.last.machine != members[member].life.last.machine ||
		    !(members[i].is_running || crew->is_launched))
			continue;
		seat.first_gpu += i < member ? members[i].device_count : 0;
		seat.wanted_gpus += members[i].device_count;
	}
	return seat;
}

static int give_order(struct gt_crew *crew, size_t index, struct gt_order order,
		      struct gt_error *err)
{
	struct gt_member *member = &crew->members.items[index];

	order.number = crew->orders;
	order.nonce = member->life.last.nonce;
	order.process = member->process;
	order.seat = seat_of(crew, index);
	order.is_repeat = member->has_run;
	order.ends_unfed = member->ends_unfed;
	order.has_other_inputs = member->has_other_inputs;
	order.suspect = member->suspect;
	order.index.address = member->index_address;
	member->has_run = true;
	member->pulse = (struct gt_pulse){0};
	GT_TRY(gt_meeting_put(gt_meeting_path(crew->folder, "task", 0, index), &order,
			      sizeof(order), err));
	if (is_served(crew, index) || order.kind == GT_ORDER_END)
		return 0;
	return (member->task = start_task(crew, index, err)) < 0 ? -1 : 0;
}

static int take_answer(struct gt_crew *crew, size_t index, struct gt_error *err)
{
	struct gt_member *member = &crew->members.items[index];
	struct gt_replay_result *result = &member->answer.result;
	struct gt_error ignored;

	GT_TRY(reap(crew, crew->orders, index, &member->task, err));
	if (member->task ||
	    !gt_meeting_get(gt_meeting_path(crew->folder, "answer", crew->orders, index),
			    &member->answer, sizeof(member->answer)))
		return is_served(crew, index) ? look_at(crew, index, &member->life, err) : 0;
	gt_file_read(gt_meeting_path(crew->folder, "notes", crew->orders, index).text, SIZE_MAX,
		     &member->notes, &ignored);
	result->search = gt_search_numbered(member->answer.search);
	crew->gpu_count = GT_MAX(crew->gpu_count, result->gpu_count);
	member->is_running = false;
	member->has_answer = true;
	member->answer_order = ++crew->answers;
	return 0;
}

/* Ranks wait for each other, so a hang is when none moves. Returns whether to stop them. */
static bool must_stop(struct gt_crew *crew, int64_t *still_ns)
{
	bool are_done = true, has_fault = false, has_error = false;
	int64_t limit_ns = 0;

	for (size_t i = 0; i < crew->members.count; i++) {
		struct gt_member *member = &crew->members.items[i];
		struct gt_pulse pulse = {.is_paused = true, .limit_ns = INT64_MAX};

		if (!member->is_running) {
			*(member->answer.result.outcome == GT_OUTCOME_FAULT ? &has_fault
									    : &has_error) = true;
			continue;
		}
		gt_meeting_get(gt_meeting_path(crew->folder, "pulse", crew->orders, i), &pulse,
			       sizeof(pulse));
		if (pulse.heartbeats != member->pulse.heartbeats ||
		    pulse.is_paused != member->pulse.is_paused)
			*still_ns = 0;
		member->pulse = pulse;
		are_done &= pulse.is_done;
		limit_ns = GT_MAX(limit_ns, pulse.limit_ns ?: INT64_MAX);
		limit_ns = GT_MAX(limit_ns, pulse.is_paused ? PAUSE_LIMIT_NS : 0);
	}
	if (are_done || has_error || has_fault)
		return are_done || has_error || *still_ns >= GRACE_NS;
	crew->hang_ns = *still_ns >= limit_ns ? limit_ns : 0;
	return crew->hang_ns;
}

static int await_answers(struct gt_crew *crew, bool must_be_stopped, struct gt_error *err)
{
	int64_t looked = 0, still_ns = 0;

	for (unsigned looks = 0;;) {
		size_t running = 0, answered = 0;

		GT_TRY(pause_or_fail(&looks, err));
		for (size_t i = 0; i < crew->members.count; i++) {
			if (crew->members.items[i].is_running)
				GT_TRY(take_answer(crew, i, err));
			running += crew->members.items[i].is_running;
			answered += crew->members.items[i].has_answer;
		}
		if (!running)
			return 0;
		gt_progress_report("replaying", "the ranks", answered, crew->members.count);
		still_ns += time_since(&looked);
		if (!must_be_stopped || !must_stop(crew, &still_ns))
			continue;
		must_be_stopped = false;
		looks = 0;
		GT_TRY(gt_meeting_put(gt_meeting_path(crew->folder, "stop", crew->orders, 0), "", 0,
				      err));
	}
}

/* Ranks that run alone need not share a GPU, and so need not fit into one. */
static size_t choose_wave(struct gt_crew *crew, bool takes_all)
{
	uint64_t taken = 0;
	size_t count = 0;

	for (size_t i = 0; i < crew->members.count; i++) {
		struct gt_member *member = &crew->members.items[i];

		member->is_running =
			member->is_wanted && !member->has_answer &&
			(takes_all || !count || taken + member->device_count <= crew->gpu_count);
		taken += member->is_running ? member->device_count : 0;
		count += member->is_running;
	}
	return count;
}

int gt_crew_run(struct gt_crew *crew, struct gt_order order, struct gt_error *err)
{
	bool is_together = order.kind == GT_ORDER_TOGETHER;
	int status = 0;

	for (size_t i = 0; i < crew->members.count; i++)
		crew->members.items[i].has_answer = false;
	crew->hang_ns = 0;
	while (status == 0 && choose_wave(crew, is_together || crew->is_launched)) {
		crew->orders++;
		for (size_t i = 0; status == 0 && i < crew->members.count; i++)
			if (crew->members.items[i].is_running)
				status = give_order(crew, i, order, err);
		if (status == 0)
			status = await_answers(crew, is_together, err);
	}
	gt_progress_end();
	return status;
}

/* Each takes its sign of life away as it goes. */
static void dismiss_servers(struct gt_crew *crew)
{
	struct gt_error ignored;
	unsigned looks = 0;

	crew->orders++;
	for (size_t i = 1; i < crew->members.count; i++)
		give_order(crew, i, (struct gt_order){.kind = GT_ORDER_END}, &ignored);
	for (size_t i = 1; i < crew->members.count; i++) {
		struct gt_life_watch *life = &crew->members.items[i].life;
		uint64_t nonce = life->last.nonce;

		while (access(gt_meeting_path(crew->folder, "alive", 0, i).text, F_OK) == 0 &&
		       look_at(crew, i, life, &ignored) >= 0 && life->last.nonce == nonce &&
		       pause_or_fail(&looks, &ignored) == 0)
			continue;
	}
}

void gt_crew_finish(struct gt_crew *crew)
{
	for (size_t i = 0; i < crew->members.count; i++) {
		kill_task(&crew->members.items[i].task);
		gt_buffer_finish(&crew->members.items[i].notes);
	}
	if (crew->is_launched && crew->owns_folder)
		dismiss_servers(crew);
	if (crew->signals) {
		crew->signals = false;
		pthread_join(crew->signaller, NULL);
	}
	if (crew->owns_folder)
		gt_temp_folder_remove(crew->folder);
	free(crew->members.items);
	for (size_t i = 0; i < GT_COUNT_OF(ending_signals); i++)
		if (signal(ending_signals[i], SIG_DFL) == SIG_IGN)
			signal(ending_signals[i], SIG_IGN);
	if (caught)
		raise(caught);
}
