// Streams that do their work only when it is waited for, and events.
//
// So whatever has not run is exactly what the host cannot know to have run.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <set>

#include "contexts.h"

struct Stream;
// For each stream, how many of its steps come before some point.
using Clock = std::map<Stream*, uint64_t>;

struct Stream {
    Context* context = nullptr;
    bool is_default = false, is_blocking = false;
    std::deque<std::function<void()>> steps;
    uint64_t queued = 0, done = 0;
    // The steps of other streams that its next step is ordered after.
    Clock follows;

    void queue(std::function<void()> step) {
        steps.push_back(std::move(step));
        queued++;
    }

    void run_until(uint64_t count) {
        while (done < count) {
            steps.front()();
            steps.pop_front();
            done++;
        }
    }

    // A wait of the host, which tests count.
    void block_until(uint64_t count) {
        numbers["host_waits"] += done < count;
        run_until(count);
    }
};

struct Event {
    Context* context = nullptr;
    Stream* stream = nullptr;
    Clock clock;
    int polls = 0;

    uint64_t step() { return clock[stream]; }
};

// Neither is ever deleted, so no handle comes twice, and a destroyed stream's work goes on.
auto& live_streams = forever<std::set<Stream*>>();
auto& live_events = forever<std::set<Event*>>();
auto& all_streams = forever<std::vector<Stream*>>();

Stream* new_stream() {
    all_streams.push_back(new Stream);
    all_streams.back()->context = current();
    return all_streams.back();
}

// Puts the current context's default stream in place of null.
int find_stream(Stream*& stream) {
    static Stream* defaults[2];
    TRY(need_context());
    if (stream) return live_streams.count(stream) ? SUCCESS : fault("no such stream", INVALID_HANDLE);
    Stream*& found = defaults[current()->ordinal];
    stream = found = found ? found : new_stream();
    stream->is_default = true;
    return SUCCESS;
}

// "captured" is the handle of the stream that is being captured, if a test names it.
Stream* captured() { return numbers["capturing"] ? (Stream*)numbers["captured"] : nullptr; }

// The default stream is ordered with every blocking stream, so it is unusable during their capture.
bool is_barred(const Stream* stream) {
    const Stream* other = captured();
    return stream->is_default && other && other->is_blocking && other->context == stream->context;
}

int need_stream(Stream*& stream) {
    TRY(find_stream(stream));
    if (is_barred(stream)) return fault("the default stream spoils a capture", CAPTURE_IMPLICIT);
    if (stream == captured()) return fault("a call becomes part of a capture", CAPTURE_UNSUPPORTED);
    return need_context(stream->context);
}

int need_event(Event* event) {
    if (!live_events.count(event)) return fault("no such event", INVALID_HANDLE);
    return need_context(event->context);
}

int need_recorded(Event* event) {
    TRY(need_event(event));
    return event->stream ? SUCCESS : fault("the event was never recorded");
}

extern "C" {

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int) {
    CALL;
    TRY(need_context());
    live_streams.insert(*stream = new_stream());
    numbers["blocking_streams"] += (*stream)->is_blocking = !(flags & 1);
    count_object("streams", 1);
    return SUCCESS;
}

int cuStreamDestroy_v2(Stream* stream) {
    CALL_WITH_EFFECT;
    if (!stream) return fault("the default stream is destroyed", INVALID_HANDLE);
    TRY(need_stream(stream));
    live_streams.erase(stream);
    count_object("streams", -1);
    return injected;
}

int cuStreamGetCtx(Stream* stream, Context** context) {
    CALL;
    TRY(find_stream(stream));
    *context = stream->context;
    return SUCCESS;
}

int cuStreamIsCapturing(Stream* stream, int* status) {
    CALL;
    TRY(find_stream(stream));
    // The status is unspecified after an error.
    *status = is_barred(stream) ? -1 : stream == captured();
    return is_barred(stream) ? CAPTURE_IMPLICIT : SUCCESS;
}

int cuStreamSynchronize(Stream* stream) {
    CALL;
    TRY(spare_the_capture());
    TRY(need_stream(stream));
    stream->block_until(stream->queued);
    return SUCCESS;
}

int cuCtxSynchronize() {
    CALL;
    if (numbers["capturing"]) return fault("a capturing stream is waited for", CAPTURE_UNSUPPORTED);
    TRY(need_context());
    for (Stream* stream : all_streams) {
        if (stream->context == current()) stream->block_until(stream->queued);
    }
    return SUCCESS;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    CALL;
    TRY(need_stream(stream));
    TRY(need_recorded(event));
    for (const auto& [other, step] : event->clock) {
        stream->follows[other] = std::max(stream->follows[other], step);
    }
    stream->queue([other = event->stream, step = event->step()] { other->run_until(step); });
    return SUCCESS;
}

int cuEventCreate(Event** event, unsigned) {
    CALL;
    TRY(need_context());
    live_events.insert(*event = new Event);
    (*event)->context = current();
    count_object("events", 1);
    return SUCCESS;
}

int cuEventDestroy_v2(Event* event) {
    CALL_WITH_EFFECT;
    TRY(need_event(event));
    live_events.erase(event);
    count_object("events", -1);
    return injected;
}

int cuEventRecord(Event* event, Stream* stream) {
    CALL;
    TRY(need_event(event));
    TRY(need_stream(stream));
    *event = {event->context, stream, stream->follows, 0};
    event->clock[stream] = stream->queued;
    return SUCCESS;
}

// Work is not ready at the first poll and runs at the second, unless its stream is held: "hold" is
// the stream's handle, or 1 for all.
int cuEventQuery(Event* event) {
    CALL;
    TRY(spare_the_capture());
    TRY(need_recorded(event));
    if (event->stream->done >= event->step()) return SUCCESS;
    const int64_t hold = numbers["hold"];
    if (hold == 1 || hold == int64_t(event->stream)) {
        numbers["held_polls"]++;
        return NOT_READY;
    }
    if (event->polls++ == 0) return NOT_READY;
    event->stream->run_until(event->step());
    return SUCCESS;
}

int cuEventSynchronize(Event* event) {
    CALL;
    TRY(spare_the_capture());
    TRY(need_recorded(event));
    event->stream->block_until(event->step());
    return SUCCESS;
}
}
