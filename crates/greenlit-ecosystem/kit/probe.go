// Called by code that greenlit has rewritten for one run. It replays a changed function's calls, and calls near them, on
// its old text and on its new one. It is laid into the package under test, so each name in it has a prefix. For a
// refactor, it only records the answers, which greenlit compares between trees.

package probe

import (
	greenlitJSON "encoding/json"
	greenlitFmt "fmt"
	greenlitOS "os"
	greenlitReflect "reflect"
	greenlitSort "sort"
	greenlitStrconv "strconv"
	greenlitStrings "strings"
	greenlitSync "sync"
	greenlitAtomic "sync/atomic"
	greenlitTime "time"
	greenlitUnsafe "unsafe"
)

const (
	greenlitKit           = "KIT"
	greenlitMostCalls     = 2000
	greenlitMostDiffering = 12
	greenlitMostSlots     = 8
	greenlitRepeats       = 12
	greenlitLongestRecord = 2000
	greenlitDepth         = 7
	greenlitTimeInAll     = 5 * greenlitTime.Second
)

type (
	greenlitValue = greenlitReflect.Value
	greenlitLine  = map[string]interface{}
)

type greenlitSite struct {
	seen      map[string]bool
	differing int
}

var (
	greenlitSites greenlitSync.Map
	// Only calls that the tests make are compared, and not those that a replay makes.
	greenlitReplaying int32
	greenlitSpent     greenlitTime.Duration
	greenlitSeed      = greenlitReadSeed()
)

func greenlitReadSeed() int {
	text, _ := greenlitOS.ReadFile(greenlitKit + "/probing")
	seed, _ := greenlitStrconv.Atoi(string(text))
	return seed
}

func greenlitRecords() bool {
	_, err := greenlitOS.Stat(greenlitKit + "/recording")
	return err == nil
}

func greenlitRecord(id int, site *greenlitSite, function interface{}, call []greenlitValue) {
	shown := greenlitShowAll(call)
	if site.seen[shown] || len(shown) > greenlitLongestRecord {
		return
	}
	site.seen[shown] = true
	if answer := greenlitAnswer(function, call); answer == greenlitAnswer(function, call) {
		// The runtime words these itself, after the code that happened to fail.
		if greenlitStrings.HasPrefix(answer[0], "panic: runtime error") {
			answer[0] = "a panic"
		}
		greenlitReport("answered", greenlitLine{"id": id, "call": shown, "answer": answer[0], "after": answer[1]})
	}
}

func greenlitExplore(id int, site *greenlitSite, function interface{}, call []greenlitValue) {
	greenlitRecord(id, site, function, call)
	for _, argument := range call {
		greenlitSlots(argument, 4, func(part greenlitValue, set func(greenlitValue)) {
			for _, other := range greenlitNear(part) {
				if len(site.seen) < greenlitMostCalls/2 {
					set(other)
					greenlitRecord(id, site, function, call)
					set(part)
				}
			}
		})
	}
}

func greenlitReport(kind string, what interface{}) {
	line, _ := greenlitJSON.Marshal(greenlitLine{kind: what})
	flags := greenlitOS.O_WRONLY | greenlitOS.O_CREATE | greenlitOS.O_APPEND
	if file, err := greenlitOS.OpenFile(greenlitKit+"/reports/probes.jsonl", flags, 0600); err == nil {
		file.Write(append(line, '\n'))
		file.Close()
	}
}

func greenlitClip(text string) string {
	return greenlitFmt.Sprintf("%.300s", text)
}

// greenlitField gives a field that can be read and set, even if it is not exported.
func greenlitField(value greenlitValue, at int) greenlitValue {
	field := value.Field(at)
	return greenlitReflect.NewAt(field.Type(), greenlitUnsafe.Pointer(field.UnsafeAddr())).Elem()
}

// greenlitCopy shares nothing with the original, down to a depth. Errors keep their identity.
func greenlitCopy(value greenlitValue, depth int) greenlitValue {
	other := greenlitReflect.New(value.Type()).Elem()
	other.Set(value)
	_, isError := value.Interface().(error)
	if depth == 0 || value.IsZero() || isError || value.Type().String() == "*time.Location" {
		return other
	}
	switch value.Kind() {
	case greenlitReflect.Ptr:
		if !greenlitStrings.HasPrefix(value.Type().String(), "*reflect.") {
			other.Set(greenlitCopy(value.Elem(), depth-1).Addr())
		}
	case greenlitReflect.Interface:
		other.Set(greenlitCopy(value.Elem(), depth))
	case greenlitReflect.Struct:
		for at := 0; at < value.NumField() && value.Type().PkgPath() != "reflect"; at++ {
			greenlitField(other, at).Set(greenlitCopy(greenlitField(other, at), depth-1))
		}
	case greenlitReflect.Slice:
		other.Set(greenlitReflect.MakeSlice(value.Type(), value.Len(), value.Len()))
		for at := 0; at < value.Len(); at++ {
			other.Index(at).Set(greenlitCopy(value.Index(at), depth-1))
		}
	case greenlitReflect.Map:
		other.Set(greenlitReflect.MakeMap(value.Type()))
		for _, key := range value.MapKeys() {
			other.SetMapIndex(key, greenlitCopy(value.MapIndex(key), depth-1))
		}
	}
	return other
}

// greenlitShow is equal for equal values, wherever they are in memory.
func greenlitShow(value greenlitValue, depth int) string {
	var items []string
	switch kind := value.Kind(); {
	case kind == greenlitReflect.Invalid:
		return "nil"
	case kind == greenlitReflect.String:
		return greenlitStrconv.Quote(value.String())
	case kind == greenlitReflect.Slice && value.Type().Elem().Kind() == greenlitReflect.Uint8:
		return greenlitStrconv.Quote(string(value.Bytes()))
	case kind <= greenlitReflect.Complex128:
		return greenlitPlain(value)
	case depth == 0:
	case kind == greenlitReflect.Ptr || kind == greenlitReflect.Interface:
		return greenlitShow(value.Elem(), depth-1)
	case kind == greenlitReflect.Struct:
		for at := 0; at < value.NumField(); at++ {
			items = append(items, greenlitShow(value.Field(at), depth-1))
		}
	case kind == greenlitReflect.Slice || kind == greenlitReflect.Array:
		for at := 0; at < value.Len() && at < 200; at++ {
			items = append(items, greenlitShow(value.Index(at), depth-1))
		}
	case kind == greenlitReflect.Map:
		for _, key := range value.MapKeys() {
			items = append(items, greenlitShow(key, 2)+": "+greenlitShow(value.MapIndex(key), depth-1))
		}
		greenlitSort.Strings(items)
	}
	return "[" + greenlitStrings.Join(items, ", ") + "]"
}

// greenlitPlain shows a number without calling a method of its type, which may be code under test.
func greenlitPlain(value greenlitValue) string {
	switch kind := value.Kind(); {
	case kind == greenlitReflect.Bool:
		return greenlitFmt.Sprint(value.Bool())
	case kind <= greenlitReflect.Int64:
		return greenlitFmt.Sprint(value.Int())
	case kind <= greenlitReflect.Uintptr:
		return greenlitFmt.Sprint(value.Uint())
	case kind <= greenlitReflect.Float64:
		return greenlitFmt.Sprint(value.Float())
	}
	return greenlitFmt.Sprint(value.Complex())
}

func greenlitShowAll(values []greenlitValue) string {
	var items []string
	for _, value := range values {
		items = append(items, greenlitShow(value, greenlitDepth))
	}
	return greenlitStrings.Join(items, ", ")
}

func greenlitShifted(letter rune, by int) rune {
	for _, alphabet := range [][2]rune{{'0', 10}, {'a', 26}, {'A', 26}} {
		if at := letter - alphabet[0]; at >= 0 && at < alphabet[1] {
			return alphabet[0] + (at+rune(by))%alphabet[1]
		}
	}
	if letter < 0x80 {
		return 'x'
	}
	return letter ^ 1
}

// greenlitNear gives values of the same type, each one small edit away.
func greenlitNear(value greenlitValue) (found []greenlitValue) {
	add := func(other interface{}) {
		found = append(found, greenlitReflect.ValueOf(other).Convert(value.Type()))
	}
	steps := []int64{1, -1, 2, -2, 3 + int64(greenlitSeed%5), 10, -10, 60, 100, 1000}
	kind := value.Kind()
	isText := kind == greenlitReflect.String || kind == greenlitReflect.Slice && value.Type().Elem() == greenlitReflect.TypeOf(byte(0))
	switch {
	case kind >= greenlitReflect.Int && kind <= greenlitReflect.Uint64:
		number := value.Convert(greenlitReflect.TypeOf(int64(0))).Int()
		for _, step := range append(steps, number, number*9, number*999, -number/2, number/10-number) {
			if kind <= greenlitReflect.Int64 || number+step >= 0 || number < 0 {
				add(number + step)
			}
		}
	case kind == greenlitReflect.Float32 || kind == greenlitReflect.Float64:
		for _, step := range steps {
			add(value.Float() + float64(step))
		}
		for _, factor := range []float64{1.001, 0.999, 1.0000001, 2, 10, 1000, 0.5, 0.1, -1} {
			add(value.Float() * factor)
		}
	case isText:
		letters := []rune(value.Convert(greenlitReflect.TypeOf("")).String())
		shift := func(at, turn int) greenlitValue {
			return greenlitReflect.ValueOf(greenlitShifted(letters[at], 1+(greenlitSeed+turn)%8))
		}
		for _, other := range greenlitEdits(greenlitReflect.ValueOf(letters), shift) {
			add(string(other.Interface().([]rune)))
		}
	case kind == greenlitReflect.Slice:
		return greenlitEdits(value, func(at, turn int) greenlitValue {
			if others := greenlitNear(value.Index(at)); len(others) > 0 {
				return others[turn%len(others)]
			}
			return value.Index(at)
		})
	}
	return found
}

func greenlitEdits(items greenlitValue, other func(at, turn int) greenlitValue) (found []greenlitValue) {
	size := items.Len()
	splice := func(from, to int, middle ...greenlitValue) {
		start := greenlitReflect.AppendSlice(greenlitReflect.MakeSlice(items.Type(), 0, size+1), items.Slice(0, from))
		found = append(found, greenlitReflect.AppendSlice(greenlitReflect.Append(start, middle...), items.Slice(to, size)))
	}
	for turn := 0; turn < 8 && size > 0; turn++ {
		at := (greenlitSeed + turn*((size+7)/8)) % size
		splice(at, at+1, other(at, turn))
		splice(at, at+1)
		splice(at, at, items.Index(at))
		if turn < 2 {
			splice(0, 0, other(at, turn))
			splice(size, size, other(at, turn))
		}
	}
	return found
}

// greenlitSlots visits each part of a value that can be varied. The visitor gets a function that sets that part.
func greenlitSlots(value greenlitValue, depth int, visit func(part greenlitValue, set func(greenlitValue))) {
	switch kind := value.Kind(); {
	case depth == 0:
	case kind == greenlitReflect.Ptr && !value.IsNil():
		greenlitSlots(value.Elem(), depth-1, visit)
	case kind == greenlitReflect.Struct:
		for at := 0; at < value.NumField(); at++ {
			greenlitSlots(greenlitField(value, at), depth-1, visit)
		}
	case kind == greenlitReflect.Interface && !value.IsNil():
		visit(greenlitCopy(value.Elem(), 0), value.Set)
	default:
		visit(greenlitCopy(value, 0), value.Set)
	}
}

// greenlitAnswer gives what a function returns, and what its arguments are afterwards.
func greenlitAnswer(function interface{}, call []greenlitValue) (answer [2]string) {
	defer func() {
		if cause := recover(); cause != nil {
			answer = [2]string{greenlitFmt.Sprint("panic: ", cause)}
		}
	}()
	// A goroutine cannot be stopped from outside.
	watchdog := greenlitTime.AfterFunc(2*greenlitTime.Second, func() { greenlitOS.Exit(1) })
	defer watchdog.Stop()
	var copies []greenlitValue
	for _, value := range call {
		copies = append(copies, greenlitCopy(value, greenlitDepth))
	}
	return [2]string{greenlitShowAll(greenlitReflect.ValueOf(function).Call(copies)), greenlitShowAll(copies)}
}

func greenlitLoad(id int) {
	greenlitReport("loaded", id)
}

func greenlitEnter(id int) *greenlitSite {
	site, isKnown := greenlitSites.Load(id)
	if !isKnown {
		site, _ = greenlitSites.LoadOrStore(id, &greenlitSite{seen: map[string]bool{}})
		greenlitReport("entered", id)
	}
	return site.(*greenlitSite)
}

// greenlitCompare takes a pointer to each argument.
func greenlitCompare(id int, old, fresh interface{}, arguments ...interface{}) {
	site := greenlitEnter(id)
	if !greenlitAtomic.CompareAndSwapInt32(&greenlitReplaying, 0, 1) {
		return
	}
	started := greenlitTime.Now()
	defer func() {
		// If its arguments cannot be copied, the call is left out of the report.
		recover()
		greenlitSpent += greenlitTime.Since(started)
		greenlitAtomic.StoreInt32(&greenlitReplaying, 0)
	}()
	if len(site.seen) >= greenlitMostCalls || site.differing >= greenlitMostDiffering || greenlitSpent > greenlitTimeInAll {
		return
	}
	var call []greenlitValue
	for _, argument := range arguments {
		call = append(call, greenlitCopy(greenlitReflect.ValueOf(argument).Elem(), greenlitDepth))
	}
	shown := greenlitShowAll(call)
	if site.seen[shown] {
		return
	}
	if greenlitRecords() {
		greenlitExplore(id, site, fresh, call)
		return
	}
	site.seen[shown] = true
	then, answer := greenlitAnswer(old, call), greenlitAnswer(fresh, call)
	if then == answer && len(site.seen) > 1 {
		return
	}
	answers := map[[2]string]bool{answer: true}
	for turn := 0; turn < greenlitRepeats; turn++ {
		answers[greenlitAnswer(fresh, call)] = true
		if greenlitAnswer(old, call) != then {
			return
		}
	}
	// A new answer each time is a clock's or an id's. A few that come round again are a script's.
	if len(answers) > 1 && (answers[then] || len(answers) <= greenlitRepeats/2) {
		greenlitReport("wavers", greenlitLine{"id": id, "call": greenlitClip(shown)})
	} else if then != answer {
		site.differing++
		slots := greenlitVary(old, fresh, call)
		greenlitReport("differs", greenlitLine{"id": id, "call": greenlitClip(shown), "answer": greenlitClip(answer[0]), "slots": slots})
	}
}

func greenlitUnquoted(shown string) string {
	if text, err := greenlitStrconv.Unquote(shown); err == nil {
		return greenlitClip(text)
	}
	return greenlitClip(shown)
}

func greenlitVary(old, fresh interface{}, call []greenlitValue) []greenlitLine {
	slots := []greenlitLine{}
	visit := func(part greenlitValue, set func(greenlitValue)) {
		value := greenlitShow(part, greenlitDepth)
		seen, changed := map[string]bool{value: true}, []string{}
		for _, other := range greenlitNear(part) {
			if shown := greenlitShow(other, greenlitDepth); !seen[shown] && len(slots) < greenlitMostSlots {
				seen[shown] = true
				set(other)
				if greenlitAnswer(old, call) != greenlitAnswer(fresh, call) {
					changed = append(changed, greenlitUnquoted(shown))
				}
				set(part)
			}
		}
		if len(seen) > 1 {
			slots = append(slots, greenlitLine{"value": greenlitUnquoted(value), "tried": len(seen) - 1, "changed": changed})
		}
	}
	for _, argument := range call {
		greenlitSlots(argument, 4, visit)
	}
	return slots
}
