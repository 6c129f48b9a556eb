// RUN: lane-opt %s --lane-lower=target=generic --verify-diagnostics

func.func @f(%v: f32) -> f32 {
  // expected-error @+1 {{is 'partial', which the generic target cannot express}}
  %r = lane.reduce add %v partial : f32
  return %r : f32
}
