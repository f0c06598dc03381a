// Makes a shared library of operators for TensorRT 8. It is library.h's twin, and belongs in a .cu file:
//
//   PLUGSMITH_LEGACY_LIBRARY("my_namespace", FirstOperator, SecondOperator)
//
// The library registers its creators when it is loaded. From 8.6, a registry can also ask for them.
#pragma once

#include "plugsmith/tensorrt/legacy_plugin.h"
#include "plugsmith/tensorrt/library.h"

#define PLUGSMITH_LEGACY_LIBRARY(name_space, ...) \
  PLUGSMITH_LIBRARY_OF(plugsmith::tensorrt::LegacyCreator, true, getPluginCreators, name_space, __VA_ARGS__)
