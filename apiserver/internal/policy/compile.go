package policy

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
)

// This file stands in for the private compilePolicy functions in mutating/compilation.go and validating/plugin.go
// under k8s.io/apiserver/pkg/admission/plugin/policy. A test compares its results with the stock plugins'.

// compiler compiles the expressions of one policy, with its variables in scope.
type compiler struct {
	*cel.CompositedCompiler
	declared cel.OptionalVariableDeclarations
}

func newCompiler(params *admissionv1.ParamKind, variables []admissionv1.Variable) (compiler, error) {
	composited, err := cel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		return compiler{}, err
	}
	c := compiler{composited, cel.OptionalVariableDeclarations{HasParams: params != nil, HasAuthorizer: true}}
	for _, variable := range variables {
		c.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, c.declared, environment.StoredExpressions)
	}
	return c, nil
}

func (c compiler) conditions(expressions []cel.ExpressionAccessor) cel.ConditionEvaluator {
	return c.CompileCondition(expressions, c.declared, environment.StoredExpressions)
}

// matcher returns nil for a policy without match conditions.
func (c compiler) matcher(name string, conditions []admissionv1.MatchCondition, onFailure *admissionv1.FailurePolicyType) matchconditions.Matcher {
	if len(conditions) == 0 {
		return nil
	}
	var expressions []cel.ExpressionAccessor
	for _, condition := range conditions {
		expressions = append(expressions, (*matchconditions.MatchCondition)(&condition))
	}
	return matchconditions.NewMatcher(c.conditions(expressions), onFailure, "policy", "validate", name)
}

func compileMutating(policy *mutating.Policy) mutating.PolicyEvaluator {
	spec := &policy.Spec
	c, err := newCompiler(spec.ParamKind, spec.Variables)
	if err != nil {
		return mutating.PolicyEvaluator{Error: err}
	}
	evaluator := mutating.PolicyEvaluator{
		CompositedCompiler: c.CompositedCompiler,
		Matcher:            lapMatcher{policy: policy.Name, conditions: c.matcher(policy.Name, spec.MatchConditions, spec.FailurePolicy)},
	}
	c.declared.HasPatchTypes = true
	compile := func(expression cel.ExpressionAccessor) cel.MutatingEvaluator {
		return c.CompileMutatingEvaluator(expression, c.declared, environment.StoredExpressions)
	}
	for _, mutation := range spec.Mutations {
		switch {
		case mutation.PatchType == admissionv1.PatchTypeJSONPatch && mutation.JSONPatch != nil:
			expression := &patch.JSONPatchCondition{Expression: mutation.JSONPatch.Expression}
			evaluator.Mutators = append(evaluator.Mutators, patch.NewJSONPatcher(compile(expression)))
		case mutation.PatchType == admissionv1.PatchTypeApplyConfiguration && mutation.ApplyConfiguration != nil:
			expression := &patch.ApplyConfigurationCondition{Expression: mutation.ApplyConfiguration.Expression}
			evaluator.Mutators = append(evaluator.Mutators, patch.NewApplyConfigurationPatcher(compile(expression)))
		}
	}
	return evaluator
}

func compileValidating(policy *validating.Policy) validating.Validator {
	spec := &policy.Spec
	c, err := newCompiler(spec.ParamKind, spec.Variables)
	if err != nil {
		return validating.NewValidator(nil, nil, nil, nil, spec.FailurePolicy, err)
	}
	var checks, annotations []cel.ExpressionAccessor
	messages := make([]cel.ExpressionAccessor, len(spec.Validations))
	for i, validation := range spec.Validations {
		checks = append(checks, &validating.ValidationCondition{Expression: validation.Expression, Message: validation.Message, Reason: validation.Reason})
		if validation.MessageExpression != "" {
			messages[i] = &validating.MessageExpressionCondition{MessageExpression: validation.MessageExpression}
		}
	}
	for _, annotation := range spec.AuditAnnotations {
		annotations = append(annotations, &validating.AuditAnnotationCondition{Key: annotation.Key, ValueExpression: annotation.ValueExpression})
	}
	withoutAuthorizer := c
	withoutAuthorizer.declared.HasAuthorizer = false
	return timedValidator{policy: policy.Name, Validator: validating.NewValidator(
		c.conditions(checks), c.matcher(policy.Name, spec.MatchConditions, spec.FailurePolicy),
		c.conditions(annotations), withoutAuthorizer.conditions(messages), spec.FailurePolicy, nil,
	)}
}
