// The loops that each file in this folder instantiates.
#pragma once

#include "backbone/steps.h"
#include "instruction_set.h"
#include "linear/fused.h"
#include "neighbors/tiles.h"
