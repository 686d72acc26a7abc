/* Stands in for the header of this name in Nordic's SDK. */
#include "npuc_axon.h"
