// Package signer signs service account tokens for the API server, through the k8s.io/externaljwt gRPC service.
package signer

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
	externaljwt "k8s.io/externaljwt/apis/v1"
)

const (
	longestToken = 365 * 24 * time.Hour
	// refreshHint matters little: the API server also fetches the keys when it meets one that it does not know.
	refreshHint = time.Minute
)

// Signer signs with ES256, as the API server does with its own key, so that only the call makes a difference.
type Signer struct {
	externaljwt.UnimplementedExternalJWTSignerServer
	delay time.Duration

	mu        sync.RWMutex
	rotations int
	key       *ecdsa.PrivateKey
	// published ends with key's public half.
	published []*externaljwt.Key
	changed   time.Time
}

// Start serves on a new Unix socket for as long as the process lives. Each signature takes the delay longer.
func Start(socket string, delay time.Duration) (*Signer, error) {
	s := &Signer{delay: delay}
	if _, err := s.Rotate(false); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("%w (if the path is too long for a socket, set TMPDIR to a shorter one)", err)
	}
	server := grpc.NewServer()
	externaljwt.RegisterExternalJWTSignerServer(server, s)
	go func() { _ = server.Serve(listener) }() // Its failure would show as failed tokens.
	return s, nil
}

// Rotate signs with a new key from now on, and returns its ID. Unless dropOld, the old keys stay published.
func (s *Signer) Rotate(dropOld bool) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if dropOld {
		s.published = nil
	}
	s.rotations++
	id := fmt.Sprint("key-", s.rotations)
	s.key, s.changed, s.published = key, time.Now(), append(s.published, &externaljwt.Key{KeyId: id, Key: public})
	return id, nil
}

// Sign implements the service.
func (s *Signer) Sign(ctx context.Context, request *externaljwt.SignJWTRequest) (*externaljwt.SignJWTResponse, error) {
	if s.delay > 0 {
		select {
		case <-time.After(s.delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s.mu.RLock()
	key, id := s.key, s.published[len(s.published)-1].KeyId
	s.mu.RUnlock()
	header := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":"ES256","kid":%q,"typ":"JWT"}`, id))
	digest := sha256.Sum256([]byte(header + "." + request.Claims))
	first, second, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return nil, err
	}
	// RFC 7518 joins the two numbers at their full width.
	signature := append(first.FillBytes(make([]byte, 32)), second.FillBytes(make([]byte, 32))...)
	return &externaljwt.SignJWTResponse{Header: header, Signature: base64.RawURLEncoding.EncodeToString(signature)}, nil
}

// FetchKeys implements the service.
func (s *Signer) FetchKeys(context.Context, *externaljwt.FetchKeysRequest) (*externaljwt.FetchKeysResponse, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return &externaljwt.FetchKeysResponse{Keys: s.published, DataTimestamp: timestamppb.New(s.changed), RefreshHintSeconds: int64(refreshHint.Seconds())}, nil
}

// Metadata implements the service.
func (s *Signer) Metadata(context.Context, *externaljwt.MetadataRequest) (*externaljwt.MetadataResponse, error) {
	return &externaljwt.MetadataResponse{MaxTokenExpirationSeconds: int64(longestToken.Seconds())}, nil
}
