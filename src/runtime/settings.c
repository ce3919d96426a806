#include "runtime/settings.h"

#include "base/arena.h"
#include "base/number.h"
#include "base/text.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "GPUTAPE_"
#define ENTRY_LIMIT 128

static char *entries[ENTRY_LIMIT + 1];
static struct gt_arena texts;
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* Copies, because programs clear their environment and overwrite it to set their title. */
static void copy_environment(void)
{
	size_t count = 0;

	for (char **entry = environ; entry && *entry && count < ENTRY_LIMIT; entry++) {
		if (gt_starts_with(*entry, PREFIX) ||
		    gt_starts_with(*entry, "NVTX_INJECTION64_PATH=")) {
			entries[count] = gt_arena_copy(&texts, *entry, strlen(*entry));
			count += entries[count] != NULL;
		}
	}
}

__attribute__((constructor)) static void load_settings(void)
{
	pthread_once(&once, copy_environment);
}

char *const *gt_settings_inherited(void)
{
	load_settings();
	return entries;
}

const char *gt_setting(const char *name)
{
	for (char *const *entry = gt_settings_inherited(); *entry; entry++) {
		if (!gt_starts_with(*entry, PREFIX) ||
		    !gt_starts_with(*entry + strlen(PREFIX), name))
			continue;
		const char *rest = *entry + strlen(PREFIX) + strlen(name);

		if (rest[0] == '=')
			return rest[1] ? rest + 1 : NULL;
	}
	return NULL;
}

uint64_t gt_setting_number(const char *name)
{
	const char *text = gt_setting(name);
	uint64_t value;

	return text && gt_parse_uint(text, &value) ? value : 0;
}

void gt_setting_put(const char *name, const char *value)
{
	size_t prefix_size = strlen(PREFIX) + strlen(name) + 1, index = 0;

	load_settings();
	char *entry = gt_arena_alloc(&texts, prefix_size + strlen(value) + 1);

	if (!entry)
		return;
	stpcpy(stpcpy(stpcpy(stpcpy(entry, PREFIX), name), "="), value);
	while (entries[index] && strncmp(entries[index], entry, prefix_size) != 0)
		index++;
	if (index < ENTRY_LIMIT)
		entries[index] = entry;
}
