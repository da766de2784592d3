//===- Streams.cpp - Streams, graphs and events ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Driver/Driver.h"

using namespace ptxsim;

struct CUgraph_st {
  std::vector<std::function<void()>> work;
  bool isBroken = false;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int device;
  std::unique_ptr<CUgraph_st> capture;
};

struct CUevent_st {};

/// The captures that this thread began, unless they are relaxed.
static thread_local std::vector<CUgraph_st *> strictCaptures;

static thread_local CUstreamCaptureMode threadMode =
    CU_STREAM_CAPTURE_MODE_GLOBAL;

/// Null for a default stream.
static CUstream_st *resolve(CUstream stream) {
  int device = getContext().device;
  if (reinterpret_cast<uintptr_t>(stream) <= 2)
    return nullptr;
  require(stream->device == device, CUDA_ERROR_INVALID_HANDLE);
  return stream;
}

static void breakCapture(CUgraph_st *capture) {
  if (capture)
    capture->isBroken = true;
  require(!capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void ptxsim::requireNoCapture() {
  if (!strictCaptures.empty() && threadMode != CU_STREAM_CAPTURE_MODE_RELAXED)
    breakCapture(strictCaptures.back());
}

void ptxsim::enqueue(CUstream stream, std::function<void()> work) {
  if (CUstream_st *own = resolve(stream); own && own->capture)
    own->capture->work.push_back(std::move(work));
  else if (!getContext().defect)
    work();
}

void ptxsim::synchronize(CUstream stream) {
  if (CUstream_st *own = resolve(stream))
    breakCapture(own->capture.get());
  else
    requireNoCapture();
  if (const std::optional<Error> &defect = getContext().defect)
    throw Error(defect->code, "");
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  return guard([&] { *stream = new CUstream_st{getContext().device}; });
}

CUresult cuStreamDestroy(CUstream stream) {
  return guard([&] { delete resolve(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return guard([&] { synchronize(stream); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return guard([&] {
    require(resolve(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    stream->capture = std::make_unique<CUgraph_st>();
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
      strictCaptures.push_back(stream->capture.get());
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return guard([&] { std::swap(*mode, threadMode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return guard([&] {
    require(resolve(stream) && stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    std::unique_ptr<CUgraph_st> capture = std::move(stream->capture);
    std::erase(strictCaptures, capture.get());
    *graph = nullptr;
    require(!capture->isBroken, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = capture.release();
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long) {
  return guard([&] {
    require(graph);
    *executable = new CUgraphExec_st{*graph};
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return guard([&] {
    require(executable);
    for (const std::function<void()> &work : executable->work)
      enqueue(stream, work);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return guard([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return guard([&] { delete executable; });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  return guard([&] { *event = new CUevent_st; });
}

CUresult cuEventDestroy(CUevent event) {
  return guard([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return guard([&] {
    resolve(stream);
    require(event, CUDA_ERROR_INVALID_HANDLE);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return cuEventRecord(event, stream);
}

CUresult cuEventSynchronize(CUevent) { return cuCtxSynchronize(); }

/// The simulator knows no time, and gives none that could be taken for a
/// chip's.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return guard([&] {
    require(start && end, CUDA_ERROR_INVALID_HANDLE);
    *milliseconds = 0;
  });
}
