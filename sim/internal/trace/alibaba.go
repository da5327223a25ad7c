package trace

import (
	"fmt"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// The columns of Alibaba's cluster-trace-gpu-v2023. Some variants have only the required ones.
var (
	alibabaPodColumns = []columnSpec{
		{field: nameField, headers: []string{"name"}, required: true},
		{field: cpuField, headers: []string{"cpu"}, units: units{"milli": 1e-3}, required: true},
		{field: memoryField, headers: []string{"memory"}, units: units{"mib": 1 << 20}, required: true},
		{field: gpusField, headers: []string{"numgpu"}, required: true},
		{field: shareField, headers: []string{"gpumilli"}, required: true},
		{field: modelField, headers: []string{"gpuspec"}},
		{field: submitField, headers: []string{"creationtime"}},
		{field: endField, headers: []string{"deletiontime"}},
	}
	alibabaNodeColumns = []columnSpec{
		{field: nameField, headers: []string{"sn"}, required: true},
		alibabaPodColumns[1],
		alibabaPodColumns[2],
		{field: gpusField, headers: []string{"gpu"}, required: true},
		{field: modelField, headers: []string{"model"}, required: true},
	}
)

func (s *sheet) alibabaGPU() *GPU {
	count, milli := s.whole(gpusField, maxGPUs), s.whole(shareField, 1000)
	if count == 0 {
		return nil
	}
	if milli == 0 && s.sound() {
		s.check(shareField, mistake(s.text(shareField), "gives the pod no share of its GPUs", "give 1 to 1000, or set num_gpu to 0"))
	}
	return &GPU{Count: count, Milli: milli % 1000, Models: s.models()}
}

// ReadMachines reads a node list in the Alibaba2023 format. Its error is source.Problems.
func ReadMachines(file string, data []byte, maxRows int) ([]Machine, []source.Note, error) {
	s, err := openSheet(file, data, layout{specs: alibabaNodeColumns}, Options{MaxRows: maxRows})
	if err != nil {
		return nil, nil, err
	}
	var machines []Machine
	lines := map[string]int{}
	s.each(func() {
		machine := Machine{Name: s.text(nameField), Line: s.current.line, GPUs: s.whole(gpusField, maxGPUs), Model: s.text(modelField)}
		machine.MilliCPU, machine.Memory = s.positive(cpuField, s.milliCPU()), s.positive(memoryField, s.bytes(memoryField))
		if machine.GPUs > 0 {
			s.require(modelField)
		}
		if first := lines[machine.Name]; first > 0 && machine.Name != "" {
			s.check(nameField, mistake(machine.Name, fmt.Sprintf("is also on line %d", first), "list each node once"))
		}
		lines[machine.Name], machines = machine.Line, append(machines, machine)
	})
	if err := s.problems.Err(); err != nil {
		return nil, nil, err
	}
	return machines, s.allNotes(), nil
}

// positive rejects a node that has none of a resource.
func (s *sheet) positive(field Field, amount *int64) int64 {
	if !s.require(field) || amount == nil {
		return 0
	}
	if *amount == 0 {
		s.check(field, mistake(s.text(field), "leaves the node unable to run anything", "correct the cell, or remove the row"))
	}
	return *amount
}
