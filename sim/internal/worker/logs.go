package worker

import (
	"bytes"
	"os"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

// routeLogs sends klog and the standard logger through zap to stderr. Even a quiet worker
// writes its errors there, for the parent to show should it die.
func routeLogs(verbose bool) *zap.Logger {
	level := zapcore.ErrorLevel
	if verbose {
		level = zapcore.InfoLevel
	}
	format := zap.NewDevelopmentEncoderConfig()
	format.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
	logger := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(os.Stderr), level))
	zap.ReplaceGlobals(logger)
	zap.RedirectStdLog(logger)
	// k8s.io/klog/v2/klog.go hands a logger its fatal messages as Info, where a quiet one would drop them.
	klog.SetLoggerWithOptions(zapr.NewLogger(logger), klog.ContextualLogger(true), klog.WriteKlogBuffer(func(line []byte) {
		logger.Log(klogLevel(line), string(bytes.TrimSpace(line)))
	}))
	return logger
}

// logShortcut is dropLogContext's name among a result's shortcuts.
const logShortcut = "noLogContext"

// dropLogContext spares the scheduler a new logger for each node that it filters for each pod.
func dropLogContext() { klog.EnableContextualLogging(false) }

func klogLevel(line []byte) zapcore.Level {
	switch {
	case bytes.HasPrefix(line, []byte("F")), bytes.HasPrefix(line, []byte("E")):
		return zapcore.ErrorLevel
	case bytes.HasPrefix(line, []byte("W")):
		return zapcore.WarnLevel
	}
	return zapcore.InfoLevel
}
