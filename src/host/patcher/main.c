/* gputape-patcher decodes machine code, so that neither gputape nor a traced program needs a
 * decoder. They run it, with the selection in the environment; the result goes to standard output.
 *
 *   plan FILE [if-named]                  a struct gt_plan; failures are its warning
 *   rewrite FILE FOLDER [NAME=VALUE...]   a copy that loads the runtime from FOLDER
 *   list FILE WHICH TYPE                  as gt_list_functions */
#include "base/file.h"
#include "base/text.h"
#include "host/patcher/choose.h"
#include "host/patcher/listing.h"
#include "host/patcher/rewrite.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct job {
	struct gt_function_filter filter;
	struct gt_module module;
	struct gt_stubs stubs;
	struct gt_buffer text;
	struct gt_error err;
};

static void say(const char *prefix, const char *message)
{
	struct gt_buffer line = {0};

	gt_text_terminal(&line, message, strlen(message));
	fprintf(stderr, "%s: %s\n", prefix, gt_buffer_string(&line));
	gt_buffer_finish(&line);
}

static int analyse(struct job *job, const char *path, bool scan_always)
{
	struct gt_text content;

	if (gt_elf_map(path, &content, &job->err) < 0 ||
	    gt_module_init(&job->module, path, content.bytes, content.size, &job->err) < 0)
		return -1;
	return gt_choose_functions(&job->module, &job->filter, scan_always, &job->err);
}

static int write_out(struct job *job, const void *bytes, size_t size)
{
	if (gt_write_all(STDOUT_FILENO, bytes, size) < 0)
		return gt_fail(&job->err, "cannot write the result: %s", strerror(errno));
	return 0;
}

static int plan(struct job *job, const char *path, bool only_if_named)
{
	const struct gt_stubs *stubs = &job->stubs;
	struct gt_plan head = {0};

	if (only_if_named && !gt_module_is_named(&job->filter, path))
		return write_out(job, &head, sizeof(head));
	if (analyse(job, path, false) < 0 ||
	    gt_stubs_make(&job->stubs, &job->module, (char *[]){NULL}, &job->err) < 0) {
		if (gt_module_is_chosen(&job->filter, path))
			gt_buffer_printf(&job->text, "no function was traced in %s",
					 job->err.message);
	} else {
		gt_describe_skipped(&job->text, &job->module);
		head = (struct gt_plan){(uint32_t)stubs->patches.count,
					(uint32_t)stubs->image.fixups.count,
					(uint32_t)stubs->image.bytes.size, 0};
	}
	head.warning_size = (uint32_t)job->text.size;
	if (write_out(job, &head, sizeof(head)) < 0 ||
	    write_out(job, stubs->patches.items, head.patch_count * sizeof(struct gt_patch)) < 0 ||
	    write_out(job, stubs->image.fixups.items, head.fixup_count * sizeof(uint32_t)) < 0 ||
	    write_out(job, stubs->image.bytes.data, head.image_size) < 0)
		return -1;
	return write_out(job, job->text.data, job->text.size);
}

static int rewrite(struct job *job, const char *path, const char *folder, char *const *settings)
{
	size_t available = 0;

	if (analyse(job, path, true) < 0 ||
	    gt_stubs_make(&job->stubs, &job->module, settings, &job->err) < 0 ||
	    gt_rewrite(STDOUT_FILENO, &job->module.elf, &job->stubs, folder, &job->err) < 0)
		return -1;
	gt_describe_skipped(&job->text, &job->module);
	if (job->text.size)
		say("warning", gt_buffer_string(&job->text));
	if (!job->stubs.function_count)
		say("warning",
		    "no function is instrumented; '--print-available functions' lists them, "
		    "and -I picks one of any size");
	for (size_t i = 0; i < job->module.functions.count; i++)
		available += !job->module.functions.items[i].is_fragment;
	job->text.size = 0;
	gt_buffer_printf(&job->text, "instrumented %zu of the %zu functions of %s",
			 job->stubs.function_count, available, path);
	say("gputape", gt_buffer_string(&job->text));
	return 0;
}

static int list(struct job *job, const char *path, const char *which, const char *type)
{
	if (analyse(job, path, true) < 0 ||
	    gt_list_functions(&job->text, &job->module, which, type, &job->err) < 0)
		return -1;
	return write_out(job, job->text.data, job->text.size);
}

static int run(struct job *job, int argc, char **argv)
{
	if (gt_function_filter_init(&job->filter, &job->err) < 0)
		return -1;
	if (argc >= 3 && strcmp(argv[1], "plan") == 0)
		return plan(job, argv[2], argc > 3);
	if (argc >= 4 && strcmp(argv[1], "rewrite") == 0)
		return rewrite(job, argv[2], argv[3], argv + 4);
	if (argc == 5 && strcmp(argv[1], "list") == 0)
		return list(job, argv[2], argv[3], argv[4]);
	return gt_fail(&job->err,
		       GT_PATCHER_NAME " is not for use by hand; see 'gputape instrument --help'");
}

int main(int argc, char **argv)
{
	struct job job = {0};
	int status = run(&job, argc, argv);

	if (status < 0)
		say("gputape: error", job.err.message);
	gt_buffer_finish(&job.text);
	gt_stubs_finish(&job.stubs);
	gt_module_finish(&job.module);
	gt_function_filter_finish(&job.filter);
	return status < 0;
}
