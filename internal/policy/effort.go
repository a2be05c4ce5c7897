package policy

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// CEL's own cost limit counts a call only after it has run, and takes `x in args.list` for one step.
// So calls whose work can outgrow the agent's input are weighed first, by the sizes of their operands.

const (
	// maxSteps bounds those calls for all the expressions of one action.
	maxSteps     = 5_000_000
	bytesPerStep = 16
	// stepsName is the name, which no expression can spell, of the count so far.
	stepsName = "#steps"
)

// multiplies reports whether a function's work can be the product of its operands' sizes.
func multiplies(function string) bool {
	return strings.HasPrefix(function, "sets.") || slices.Contains([]string{overloads.Matches, "indexOf", "lastIndexOf", "replace", "join"}, function)
}

// mayMultiply reports whether node calls such a function on two values that the policy does not spell out.
func mayMultiply(node ast.Expr) bool {
	if node.Kind() != ast.CallKind || !multiplies(node.AsCall().FunctionName()) {
		return false
	}
	call := node.AsCall()
	operands := slices.Clone(call.Args())
	if call.IsMemberFunction() {
		operands = append(operands, call.Target())
	}
	return len(slices.DeleteFunc(operands, func(e ast.Expr) bool { return e.Kind() == ast.LiteralKind })) > 1
}

func weighCalls(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if call, ok := node.(interpreter.InterpretableCall); ok && call.Function() != operators.NotStrictlyFalse && call.Function() != operators.LogicalNot {
		return &weighedCall{call, call.Args(), multiplies(call.Function())}, nil
	}
	return node, nil
}

type weighedCall struct {
	interpreter.InterpretableCall
	operands   []interpreter.InterpretableV2
	multiplies bool
}

func (c *weighedCall) Eval(vars interpreter.Activation) ref.Val {
	c.weigh(vars)
	return c.InterpretableCall.Eval(vars)
}

func (c *weighedCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	c.weigh(frame)
	return c.InterpretableCall.Exec(frame)
}

// weigh evaluates the operands for itself, as CEL shows them to nobody before the call.
func (c *weighedCall) weigh(vars interpreter.Activation) {
	var sum, largest int64
	product := int64(1)
	for i, operand := range c.operands {
		value, size := operand.Eval(vars), int64(1)
		_, isText := value.(types.String)
		_, isMap := value.(traits.Mapper)
		if f := c.Function(); isText || f != overloads.Size && f != operators.Add && (f != operators.In || i == 0 || !isMap) {
			size = weight(value)
		}
		sum, product, largest = sum+size, max(product, largest*size), max(largest, size)
	}
	if c.multiplies {
		sum += product
	}
	counter, _ := vars.ResolveName(stepsName)
	steps, ok := counter.(*int64)
	if !ok {
		return // CEL is folding constants
	}
	if *steps += sum; *steps > maxSteps {
		// An error as a value would not end the loop. CEL turns this panic into the evaluation's error.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "its lists or texts are too long: it would take more than 5 million steps"})
	}
}

func weight(value ref.Val) int64 {
	size := int64(1)
	switch v := value.(type) {
	case types.String:
		size += int64(len(v) / bytesPerStep)
	case traits.Iterable:
		for items := v.Iterator(); items.HasNext() == types.True; {
			item := items.Next()
			size += weight(item)
			if object, ok := v.(traits.Mapper); ok {
				size += weight(object.Get(item))
			}
		}
	}
	return size
}
