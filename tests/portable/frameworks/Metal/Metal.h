// Only what plugins/mps/native.mm uses of Foundation and Metal, declared so that it can be compiled without Apple's
// SDK.
#pragma once

#include <cstddef>
#include <cstdint>

using NSInteger = long;
using NSUInteger = unsigned long;
using BOOL = bool;
#define YES true
#define nil nullptr

__attribute__((objc_root_class))
@interface NSObject
+ (instancetype)alloc;
+ (instancetype)new;
@end

@interface NSNumber : NSObject
+ (NSNumber*)numberWithLongLong:(long long)number;
@end

@interface NSString : NSObject
@property(readonly) const char* UTF8String;
@end

@interface NSError : NSObject
@property(readonly) NSString* localizedDescription;
@end

@interface NSData : NSObject
+ (instancetype)dataWithBytes:(const void*)bytes length:(NSUInteger)length;
@end

@interface NSArray<__covariant Item> : NSObject
+ (instancetype)array;
- (Item)objectAtIndexedSubscript:(NSUInteger)index;
@property(readonly) NSUInteger count;
@property(readonly) Item firstObject;
@end

@interface NSMutableArray<Item> : NSArray <Item>
- (void)addObject:(Item)item;
@end

@interface NSDictionary<__covariant Key, __covariant Item> : NSObject
+ (instancetype)dictionary;
- (Item)objectForKeyedSubscript:(Key)key;
@end

@interface NSMutableDictionary<Key, Item> : NSDictionary <Key, Item>
- (void)setObject:(Item)item forKeyedSubscript:(Key)key;
@end

@protocol MTLCommandQueue
@end

@protocol MTLDevice
- (id<MTLCommandQueue>)newCommandQueue;
@end

extern "C" id<MTLDevice> MTLCreateSystemDefaultDevice() __attribute__((ns_returns_retained));
extern "C" NSArray<id<MTLDevice>>* MTLCopyAllDevices() __attribute__((ns_returns_retained));
