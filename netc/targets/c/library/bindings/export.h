/* `bindings/` is what Python calls in the shared libraries of its cache. No generated file has it.
 */

#ifndef NETC_EXPORT_H
#define NETC_EXPORT_H

#include "../base.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

#endif
