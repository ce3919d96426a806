#include "cli/launching/launch.h"

#include "base/file.h"
#include "base/job.h"
#include "cli/launching/control.h"
#include "cli/launching/measuring.h"
#include "cli/launching/preload.h"
#include "cli/launching/summary.h"
#include "cli/launching/supervise.h"
#include "host/system/system.h"
#include "tape/reader.h"
#include "tape/requests.h"
#include "tape/run_folder.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct run {
	const struct gt_launch *launch;
	struct gt_system *system; /* NULL without --system. */
	sighandler_t on_file_limit;
	char runtime[PATH_MAX];
	char tape[PATH_MAX];   /* As the user would name it. */
	char folder[PATH_MAX]; /* Absolute; empty when the program runs untraced. */
};

/* Leaves a variable that the user set alone, unless the option was given. */
static void export_field(const char *field, enum gt_option_type type, const void *value)
{
	const struct gt_words *list = value;
	struct gt_buffer text = {0};
	char name[64];

	snprintf(name, sizeof(name), "GPUTAPE_%s", field);
	for (char *letter = name; *letter; letter++)
		*letter = (char)toupper(*letter);
	if (type == GT_OPTION_FLAG) {
		gt_buffer_text(&text, *(const bool *)value ? "1" : "");
	} else if (type == GT_OPTION_TEXT) {
		gt_buffer_text(&text, *(char *const *)value ? *(char *const *)value : "");
	} else if (type == GT_OPTION_LIST) {
		for (size_t i = 0; i < list->count; i++)
			gt_buffer_printf(&text, "%s%s", i ? "\n" : "", list->items[i]);
	} else if (*(const uint64_t *)value) {
		gt_buffer_uint(&text, *(const uint64_t *)value);
	}
	if (text.size)
		setenv(name, gt_buffer_string(&text), 1);
	gt_buffer_finish(&text);
}

static void prepare_child(const void *context)
{
	const struct run *run = context;
	struct gt_launch launch = *run->launch;
	char pool[PATH_MAX];

	signal(SIGXFSZ, run->on_file_limit);
	if (!*run->folder)
		return;
	/* The program may change its directory. */
	if (launch.pool_dir && realpath(launch.pool_dir, pool))
		launch.pool_dir = pool;
	gt_preload_set(run->runtime);
	setenv("GPUTAPE_OUTPUT", run->folder, 1);
	gt_launch_control_export(&launch);
	export_field("record", GT_OPTION_FLAG, &launch.record);
#define GT_LAUNCH_OPTION(commands, field, name, type, value, help)                                 \
	export_field(#field, GT_OPTION_##type, &launch.field);
#include "cli/launching/options.def"
#undef GT_LAUNCH_OPTION
}

/* Without -o, earlier runs keep their tapes: the next is PROGRAM-2.tape. */
static enum gt_claim claim_folder(struct run *run, char **program, struct gt_error *err)
{
	const struct gt_launch *launch = run->launch;
	const char *name = gt_file_name(program[0]);
	enum gt_claim claim;
	char number[16] = "";
	unsigned attempt = 1;

	do {
		if (launch->output)
			snprintf(run->tape, sizeof(run->tape), "%s", launch->output);
		else
			snprintf(run->tape, sizeof(run->tape), "%.200s%s.tape", name, number);
		snprintf(number, sizeof(number), "-%u", ++attempt);
		claim = gt_run_folder_claim(run->tape, launch->force, program, err);
	} while (claim == GT_CLAIM_TAKEN && !launch->output);
	if (claim == GT_CLAIM_MADE && !realpath(run->tape, run->folder)) {
		gt_error_set(err, "cannot find %.400s: %s", run->tape, strerror(errno));
		*run->folder = '\0';
		return GT_CLAIM_UNWRITABLE;
	}
	return claim;
}

static void explain_lack_of_system(const struct run *run, const char *key,
				   const struct gt_error *err)
{
	gt_run_folder_add(run->folder, key, "--system: %s", err->message);
	/* Otherwise the summary says it. */
	if (run->launch->quiet)
		gt_cli_warning("--system: %s", err->message);
}

static void follow_system(const void *context)
{
	const struct run *run = context;
	struct gt_error err;

	if (run->system && gt_system_follow(run->system, &err) < 0)
		explain_lack_of_system(run, "warning", &err);
}

static int supervise(struct run *run, const char *path, char **program)
{
	const struct gt_supervision steps = {prepare_child, follow_system, run};
	bool watches = run->launch->system && *run->folder;
	struct gt_error err;

	run->system = watches ? gt_system_start(run->folder, &err) : NULL;
	if (watches && !run->system)
		explain_lack_of_system(run, "warning", &err);
	int status = gt_supervise(path, program, &steps), cause = errno;

	if (gt_system_stop(run->system, &err) < 0)
		explain_lack_of_system(run, "incomplete", &err);
	errno = cause;
	return status;
}

static void conclude(const struct run *run, int status)
{
	struct gt_error err;

	if (WIFSIGNALED(status))
		gt_run_folder_add(run->folder, "ended", "signal %d", WTERMSIG(status));
	else
		gt_run_folder_add(run->folder, "ended", "exit %d", WEXITSTATUS(status));
	bool is_last = gt_run_folder_leave(run->folder);
	int running = gt_tape_fold_pools(run->folder, &err);

	if (running < 0)
		gt_cli_warning("%s", err.message);
	if (is_last && gt_functions_wanted(&run->launch->functions))
		gt_functions_check_run(run->folder);
	if (running == 0)
		gt_requests_clear(run->folder);
	if (run->launch->quiet || !is_last)
		return;
	if (running > 0)
		gt_cli_note("%d of the run's processes are still writing; when they have ended, "
			    "see 'gputape report %s'",
			    running, run->tape);
	else if (gt_cli_summary(run->tape, stderr, &err) < 0)
		gt_cli_warning("%s", err.message);
}

static const char *remedy_for_missing(const char *program)
{
	if (strchr(program, '='))
		return "; set variables before 'gputape', or begin with 'env'";
	if (strchr(program, ' '))
		return "; give the program and its arguments as separate words";
	if (!strchr(program, '/') && access(program, F_OK) == 0)
		return "; for a file in this folder, begin with ./";
	return "";
}

int gt_launch(const struct gt_launch *launch, char **program, struct gt_buffer *tape)
{
	struct gt_launch resolved = *launch;
	struct run run = {.launch = &resolved};
	struct gt_error err;
	char path[PATH_MAX];

	if (gt_program_find(program[0], path) < 0) {
		int cause = errno;

		gt_cli_error("cannot run %s: %s%s", program[0], strerror(cause),
			     cause == ENOENT ? remedy_for_missing(program[0]) : "");
		return W_EXITCODE(cause == ENOENT ? 127 : 126, 0);
	}
	if (gt_functions_wanted(&launch->functions) && gt_functions_apply(&launch->functions))
		return -1;
	if (gt_functions_print_only(&launch->functions))
		return -gt_functions_print(&launch->functions, path);
	if (gt_installed_path("libgputape-runtime.so", run.runtime, &err) < 0 ||
	    gt_launch_control_resolve(&resolved, &err) < 0 ||
	    gt_launch_measuring_resolve(&resolved, &err) < 0)
		return -gt_cli_error("%s", err.message);
	/* A limit on file sizes is an error to report, not a reason to die. */
	run.on_file_limit = signal(SIGXFSZ, SIG_IGN);
	enum gt_claim claim = claim_folder(&run, program, &err);
	const char *obstacle = gt_preload_obstacle(path);

	if (claim == GT_CLAIM_TAKEN)
		return -gt_cli_error("%s", err.message);
	if (claim == GT_CLAIM_UNWRITABLE)
		gt_cli_warning("%s; the program runs untraced (choose another place with -o)",
			       err.message);
	else if (obstacle)
		gt_run_folder_add(run.folder, "incomplete", "%.400s itself was not traced: %s",
				  path, obstacle);
	int status = supervise(&run, path, program);

	if (status < 0)
		return -gt_cli_error("cannot start %s: %s", program[0], strerror(errno));
	/* The program's status matters more than a summary that no one reads. */
	signal(SIGPIPE, SIG_IGN);
	if (*run.folder)
		conclude(&run, status);
	if (*run.folder && tape)
		gt_buffer_text(tape, run.tape);
	return status;
}

int gt_launch_exit_status(int status)
{
	sigset_t all;

	if (status < 0)
		return 1;
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* Any core file should be the program's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	signal(WTERMSIG(status), SIG_DFL);
	sigfillset(&all);
	sigprocmask(SIG_UNBLOCK, &all, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
