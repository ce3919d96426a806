#include "frameworks/python_api.h"

#include "runtime/symbols.h"

#include <stddef.h>

bool gt_python_api_find(struct gt_python_api *api, void *scope)
{
	bool has_all = true;

#define FIND(result, name, ...) has_all &= (api->name = gt_dlsym_real(scope, #name)) != NULL;
	GT_PYTHON_FUNCTIONS(FIND)
	return has_all;
}
