/* The reader: prints the ten longest kernel launches of any traces that gputape can open.
 *
 *   slowest_kernels train.tape torch.json.gz
 */
#include <gputape/reader.h>
#include <inttypes.h>
#include <stdio.h>

#define SHOWN 10

struct ranking {
	struct {
		int64_t duration;
		const char *name; /* Names last as long as the reader. */
	} slowest[SHOWN + 1];
	size_t count;
};

static int rank(void *context, const struct gputape_event *kernel)
{
	struct ranking *ranking = context;
	size_t place = ranking->count;

	for (; place && ranking->slowest[place - 1].duration < kernel->duration; place--)
		ranking->slowest[place] = ranking->slowest[place - 1];
	ranking->slowest[place].duration = kernel->duration;
	ranking->slowest[place].name = kernel->name;
	ranking->count += ranking->count < SHOWN;
	return 0;
}

/* A name from a stranger's file may hold commands for the terminal. */
static void print_line(FILE *out, const char *text)
{
	for (; *text; text++)
		fputc((unsigned char)*text < ' ' ? '?' : *text, out);
	fputc('\n', out);
}

int main(int argc, const char **argv)
{
	struct gputape_error error = {.size = sizeof(error)};
	struct gputape_query query = {.size = sizeof(query),
				      .kinds = GPUTAPE_KIND_BIT(GPUTAPE_EVENT_KERNEL),
				      .options = GPUTAPE_QUERY_DEMANGLE};
	struct gputape_reader *reader = gputape_reader_open(argv + 1, argc - 1, &error);
	struct ranking ranking = {0};
	const char *warning;

	if (!reader || gputape_reader_read(reader, &query, rank, &ranking, &error) < 0) {
		print_line(stderr, error.message);
		gputape_reader_close(reader);
		return 1;
	}
	for (size_t i = 0; (warning = gputape_reader_warning(reader, i)); i++) {
		fputs("warning: ", stderr);
		print_line(stderr, warning);
	}
	for (size_t i = 0; i < ranking.count; i++) {
		printf("%12" PRId64 " ns  ", ranking.slowest[i].duration);
		print_line(stdout, ranking.slowest[i].name);
	}
	gputape_reader_close(reader);
	return 0;
}
