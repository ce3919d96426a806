#include "runtime/print/arguments.h"

#include "base/text.h"
#include "stream/event.h"

#include <inttypes.h>

#define SHOWN_TEXT_LIMIT 256

static struct gputape_argument decode(const struct gt_param *param, uint64_t word)
{
	struct gputape_argument argument = {sizeof(argument), param->name, GPUTAPE_ARGUMENT_POINTER,
					    .integer = (int64_t)word, .bits = word};
	float single;

	switch (param->type) {
	case GT_PARAM_UINT:
		argument.type = GPUTAPE_ARGUMENT_UINT;
		break;
	case GT_PARAM_INT:
		argument.type = GPUTAPE_ARGUMENT_INT;
		if (param->enumeration)
			argument.text = gt_enumerator_name(param->enumeration, argument.integer);
		break;
	case GT_PARAM_FLOAT:
		memcpy(&single, &word, sizeof(single));
		argument.type = GPUTAPE_ARGUMENT_REAL;
		argument.real = single;
		break;
	case GT_PARAM_DOUBLE:
		argument.type = GPUTAPE_ARGUMENT_REAL;
		memcpy(&argument.real, &word, sizeof(word));
		break;
	case GT_PARAM_STRING:
		argument.text = (const char *)word;
		argument.type = word ? GPUTAPE_ARGUMENT_TEXT : GPUTAPE_ARGUMENT_POINTER;
		break;
	case GT_PARAM_STRUCT:
		argument.type = GPUTAPE_ARGUMENT_STRUCT;
		break;
	default:
		break;
	}
	argument.text_size = argument.text ? strlen(argument.text) : 0;
	return argument;
}

struct gputape_argument gt_call_argument(const struct gt_call *call, size_t index, bool returned)
{
	const struct gt_param *param = &call->function->params[index];
	uint64_t word = call->args[index];

	if (!param->output_size)
		return decode(param, word);
	if (!word || !returned || call->status)
		return decode(&(struct gt_param){param->name, .type = GT_PARAM_POINTER}, word);
	struct gputape_argument stored = decode(param, gt_output_of(param, (const void *)word));

	stored.is_output = true;
	return stored;
}

struct gputape_argument gt_call_result(const struct gt_call *call)
{
	return decode(&(struct gt_param){"result", .type = (uint8_t)call->function->result_type},
		      call->result);
}

void gt_quoted_text(struct gt_buffer *out, const char *text, char quote)
{
	size_t size = strnlen(text, SHOWN_TEXT_LIMIT), plain = 0;

	gt_buffer_byte(out, quote);
	for (size_t i = 0; i < size; i++) {
		if (text[i] != quote && text[i] != '\\')
			continue;
		gt_text_terminal(out, text + plain, i - plain);
		gt_buffer_append(out, (char[]){'\\', text[i]}, 2);
		plain = i + 1;
	}
	gt_text_terminal(out, text + plain, size - plain);
	gt_buffer_byte(out, quote);
	gt_buffer_text(out, text[size] ? "..." : "");
}

/* The program's locale may write a comma for the point. */
static void real_text(struct gt_buffer *out, double value)
{
	size_t first = out->size;

	gt_buffer_printf(out, "%g", value);
	for (size_t i = first; i < out->size; i++)
		if (out->data[i] == ',')
			out->data[i] = '.';
}

void gt_argument_text(struct gt_buffer *out, const struct gputape_argument *argument)
{
	if (argument->type == GPUTAPE_ARGUMENT_TEXT)
		gt_quoted_text(out, argument->text, '"');
	else if (argument->text)
		gt_buffer_text(out, argument->text);
	else if (argument->type == GPUTAPE_ARGUMENT_INT)
		gt_buffer_int(out, argument->integer);
	else if (argument->type == GPUTAPE_ARGUMENT_UINT)
		gt_buffer_uint(out, argument->bits);
	else if (argument->type == GPUTAPE_ARGUMENT_REAL)
		real_text(out, argument->real);
	else if (argument->type == GPUTAPE_ARGUMENT_STRUCT)
		gt_buffer_text(out, "{...}");
	else if (argument->bits)
		gt_buffer_printf(out, "0x%" PRIx64, argument->bits);
	else
		gt_buffer_text(out, "NULL");
}

void gt_call_arguments_text(struct gt_buffer *out, const struct gt_call *call, bool returned,
			    bool with_names)
{
	gt_buffer_byte(out, '(');
	for (size_t i = 0; i < call->function->param_count; i++) {
		struct gputape_argument argument = gt_call_argument(call, i, returned);

		gt_buffer_text(out, i ? ", " : "");
		if (with_names)
			gt_buffer_printf(out, "%s%s=", argument.is_output ? "*" : "",
					 argument.name);
		gt_argument_text(out, &argument);
	}
	gt_buffer_byte(out, ')');
}

bool gt_call_launch_shape(const struct gt_call *call, struct gt_launch_shape *shape)
{
	const struct gt_backend *backend = call->function->api->backend;

	if (!(call->function->flags & GT_EVENT_LAUNCHES) || !backend->launch_shape)
		return false;
	*shape = (struct gt_launch_shape){0};
	gt_unobserved_begin();
	bool known = backend->launch_shape(call, shape);

	gt_unobserved_end();
	return known && shape->kernel && *shape->kernel;
}

const char *gt_call_status_name(const struct gt_call *call)
{
	const char *name = gt_enumerator_name(call->function->api->statuses, call->status);

	return name ? name : "unknown";
}
