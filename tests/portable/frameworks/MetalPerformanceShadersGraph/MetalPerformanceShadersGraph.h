// Only what plugins/mps/native.mm uses of MPSGraph. The enumerators do not have Apple's values, as nothing is linked.
#pragma once

#import <Metal/Metal.h>

using MPSShape = NSArray<NSNumber*>;
enum MPSDataType : uint32_t {
  MPSDataTypeBool,
  MPSDataTypeUInt8,
  MPSDataTypeInt8,
  MPSDataTypeInt16,
  MPSDataTypeInt32,
  MPSDataTypeFloat16,
  MPSDataTypeFloat32
};
enum MPSGraphResizeMode : NSUInteger { MPSGraphResizeNearest, MPSGraphResizeBilinear };
enum MPSGraphTensorNamedDataLayout : NSUInteger {
  MPSGraphTensorNamedDataLayoutNCHW,
  MPSGraphTensorNamedDataLayoutOIHW
};
enum MPSGraphPaddingStyle : NSUInteger { MPSGraphPaddingStyleExplicit };
enum MPSGraphPaddingMode : NSInteger { MPSGraphPaddingModeConstant };
enum MPSGraphOptimization : uint64_t { MPSGraphOptimizationLevel0 };

@class MPSGraphOperation;

@interface MPSGraphTensor : NSObject
@property(readonly) MPSShape* shape;
@property(readonly) MPSDataType dataType;
@end

@interface MPSGraphDevice : NSObject
+ (instancetype)deviceWithMTLDevice:(id<MTLDevice>)device;
@end

@interface MPSNDArray : NSObject
- (void)readBytes:(void*)bytes strideBytes:(NSInteger*)strides;
@end

@interface MPSGraphTensorData : NSObject
- (instancetype)initWithDevice:(MPSGraphDevice*)device
                          data:(NSData*)data
                         shape:(MPSShape*)shape
                      dataType:(MPSDataType)type;
- (MPSNDArray*)mpsndarray;
@end

using MPSGraphTensorDataDictionary = NSDictionary<MPSGraphTensor*, MPSGraphTensorData*>;

@interface MPSGraphCompilationDescriptor : NSObject
@property MPSGraphOptimization optimizationLevel;
@end

@interface MPSGraphExecutionDescriptor : NSObject
@property BOOL waitUntilCompleted;
@property(copy) MPSGraphCompilationDescriptor* compilationDescriptor;
@property(copy) void (^completionHandler)(MPSGraphTensorDataDictionary* results, NSError* error);
@end

@interface MPSGraphConvolution2DOpDescriptor : NSObject
+ (instancetype)descriptorWithStrideInX:(NSUInteger)strideInX
                              strideInY:(NSUInteger)strideInY
                        dilationRateInX:(NSUInteger)dilationRateInX
                        dilationRateInY:(NSUInteger)dilationRateInY
                                 groups:(NSUInteger)groups
                            paddingLeft:(NSUInteger)paddingLeft
                           paddingRight:(NSUInteger)paddingRight
                             paddingTop:(NSUInteger)paddingTop
                          paddingBottom:(NSUInteger)paddingBottom
                           paddingStyle:(MPSGraphPaddingStyle)style
                             dataLayout:(MPSGraphTensorNamedDataLayout)layout
                          weightsLayout:(MPSGraphTensorNamedDataLayout)weightsLayout;
@end

@interface MPSGraphPooling2DOpDescriptor : NSObject
+ (instancetype)descriptorWithKernelWidth:(NSUInteger)kernelWidth
                             kernelHeight:(NSUInteger)kernelHeight
                                strideInX:(NSUInteger)strideInX
                                strideInY:(NSUInteger)strideInY
                          dilationRateInX:(NSUInteger)dilationRateInX
                          dilationRateInY:(NSUInteger)dilationRateInY
                              paddingLeft:(NSUInteger)paddingLeft
                             paddingRight:(NSUInteger)paddingRight
                               paddingTop:(NSUInteger)paddingTop
                            paddingBottom:(NSUInteger)paddingBottom
                             paddingStyle:(MPSGraphPaddingStyle)style
                               dataLayout:(MPSGraphTensorNamedDataLayout)layout;
@end

@interface MPSGraph : NSObject
- (MPSGraphTensor*)absoluteWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)negativeWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)notWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)ceilWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)floorWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)rintWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)truncateWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)cosWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)sinWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)erfWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)exponentWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)logarithmWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)squareRootWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)reciprocalWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)sigmoidWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)tanhWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)squareWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)reLUWithTensor:(MPSGraphTensor*)x name:(NSString*)name;
- (MPSGraphTensor*)identityWithTensor:(MPSGraphTensor*)x name:(NSString*)name;

- (MPSGraphTensor*)additionWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)subtractionWithPrimaryTensor:(MPSGraphTensor*)x
                                secondaryTensor:(MPSGraphTensor*)y
                                           name:(NSString*)name;
- (MPSGraphTensor*)multiplicationWithPrimaryTensor:(MPSGraphTensor*)x
                                   secondaryTensor:(MPSGraphTensor*)y
                                              name:(NSString*)name;
- (MPSGraphTensor*)maximumWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)minimumWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)divisionWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)powerWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)equalWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)notEqualWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)greaterThanWithPrimaryTensor:(MPSGraphTensor*)x
                                secondaryTensor:(MPSGraphTensor*)y
                                           name:(NSString*)name;
- (MPSGraphTensor*)greaterThanOrEqualToWithPrimaryTensor:(MPSGraphTensor*)x
                                         secondaryTensor:(MPSGraphTensor*)y
                                                    name:(NSString*)name;
- (MPSGraphTensor*)lessThanWithPrimaryTensor:(MPSGraphTensor*)x secondaryTensor:(MPSGraphTensor*)y name:(NSString*)name;
- (MPSGraphTensor*)lessThanOrEqualToWithPrimaryTensor:(MPSGraphTensor*)x
                                      secondaryTensor:(MPSGraphTensor*)y
                                                 name:(NSString*)name;
- (MPSGraphTensor*)logicalANDWithPrimaryTensor:(MPSGraphTensor*)x
                               secondaryTensor:(MPSGraphTensor*)y
                                          name:(NSString*)name;
- (MPSGraphTensor*)logicalORWithPrimaryTensor:(MPSGraphTensor*)x
                              secondaryTensor:(MPSGraphTensor*)y
                                         name:(NSString*)name;
- (MPSGraphTensor*)matrixMultiplicationWithPrimaryTensor:(MPSGraphTensor*)x
                                         secondaryTensor:(MPSGraphTensor*)y
                                                    name:(NSString*)name;

- (MPSGraphTensor*)softMaxWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)cumulativeSumWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)reductionSumWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)reductionMaximumWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)reductionMinimumWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)reductionArgMaximumWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)reductionArgMinimumWithTensor:(MPSGraphTensor*)x axis:(NSInteger)axis name:(NSString*)name;
- (MPSGraphTensor*)reductionSumWithTensor:(MPSGraphTensor*)x axes:(NSArray<NSNumber*>*)axes name:(NSString*)name;
- (MPSGraphTensor*)reductionMaximumWithTensor:(MPSGraphTensor*)x axes:(NSArray<NSNumber*>*)axes name:(NSString*)name;
- (MPSGraphTensor*)reductionMinimumWithTensor:(MPSGraphTensor*)x axes:(NSArray<NSNumber*>*)axes name:(NSString*)name;
- (MPSGraphTensor*)meanOfTensor:(MPSGraphTensor*)x axes:(NSArray<NSNumber*>*)axes name:(NSString*)name;

- (MPSGraphTensor*)varianceOfTensor:(MPSGraphTensor*)x
                         meanTensor:(MPSGraphTensor*)mean
                               axes:(NSArray<NSNumber*>*)axes
                               name:(NSString*)name;
- (MPSGraphTensor*)normalizationWithTensor:(MPSGraphTensor*)x
                                meanTensor:(MPSGraphTensor*)mean
                            varianceTensor:(MPSGraphTensor*)variance
                               gammaTensor:(MPSGraphTensor*)gamma
                                betaTensor:(MPSGraphTensor*)beta
                                   epsilon:(float)epsilon
                                      name:(NSString*)name;
- (MPSGraphTensor*)castTensor:(MPSGraphTensor*)x toType:(MPSDataType)type name:(NSString*)name;
- (MPSGraphTensor*)selectWithPredicateTensor:(MPSGraphTensor*)x
                         truePredicateTensor:(MPSGraphTensor*)chosen
                        falsePredicateTensor:(MPSGraphTensor*)otherwise
                                        name:(NSString*)name;
- (MPSGraphTensor*)clampWithTensor:(MPSGraphTensor*)x
                    minValueTensor:(MPSGraphTensor*)low
                    maxValueTensor:(MPSGraphTensor*)high
                              name:(NSString*)name;
- (MPSGraphTensor*)resizeTensor:(MPSGraphTensor*)x
                           size:(MPSShape*)size
                           mode:(MPSGraphResizeMode)mode
                   centerResult:(BOOL)centres
                   alignCorners:(BOOL)aligns
                         layout:(MPSGraphTensorNamedDataLayout)layout
                           name:(NSString*)name;
- (MPSGraphTensor*)broadcastTensor:(MPSGraphTensor*)x toShape:(MPSShape*)shape name:(NSString*)name;
- (MPSGraphTensor*)reshapeTensor:(MPSGraphTensor*)x withShape:(MPSShape*)shape name:(NSString*)name;
- (MPSGraphTensor*)transposeTensor:(MPSGraphTensor*)x permutation:(NSArray<NSNumber*>*)dims name:(NSString*)name;
- (MPSGraphTensor*)concatTensors:(NSArray<MPSGraphTensor*>*)parts dimension:(NSInteger)dim name:(NSString*)name;
- (MPSGraphTensor*)gatherWithUpdatesTensor:(MPSGraphTensor*)x
                             indicesTensor:(MPSGraphTensor*)indices
                                      axis:(NSUInteger)axis
                           batchDimensions:(NSUInteger)count
                                      name:(NSString*)name;
- (MPSGraphTensor*)sliceTensor:(MPSGraphTensor*)x
                        starts:(NSArray<NSNumber*>*)starts
                          ends:(NSArray<NSNumber*>*)ends
                       strides:(NSArray<NSNumber*>*)strides
                          name:(NSString*)name;
- (MPSGraphTensor*)padTensor:(MPSGraphTensor*)x
             withPaddingMode:(MPSGraphPaddingMode)mode
                 leftPadding:(MPSShape*)before
                rightPadding:(MPSShape*)after
               constantValue:(double)value
                        name:(NSString*)name;
- (MPSGraphTensor*)convolution2DWithSourceTensor:(MPSGraphTensor*)x
                                   weightsTensor:(MPSGraphTensor*)weights
                                      descriptor:(MPSGraphConvolution2DOpDescriptor*)window
                                            name:(NSString*)name;
- (MPSGraphTensor*)convolutionTranspose2DWithSourceTensor:(MPSGraphTensor*)x
                                            weightsTensor:(MPSGraphTensor*)weights
                                              outputShape:(MPSShape*)shape
                                               descriptor:(MPSGraphConvolution2DOpDescriptor*)window
                                                     name:(NSString*)name;
- (MPSGraphTensor*)maxPooling2DWithSourceTensor:(MPSGraphTensor*)x
                                     descriptor:(MPSGraphPooling2DOpDescriptor*)window
                                           name:(NSString*)name;
- (MPSGraphTensor*)avgPooling2DWithSourceTensor:(MPSGraphTensor*)x
                                     descriptor:(MPSGraphPooling2DOpDescriptor*)window
                                           name:(NSString*)name;
- (MPSGraphTensor*)placeholderWithShape:(MPSShape*)shape dataType:(MPSDataType)type name:(NSString*)name;
- (MPSGraphTensor*)constantWithScalar:(double)number dataType:(MPSDataType)type;
- (MPSGraphTensor*)constantWithData:(NSData*)data shape:(MPSShape*)shape dataType:(MPSDataType)type;
- (MPSGraphTensorDataDictionary*)runAsyncWithMTLCommandQueue:(id<MTLCommandQueue>)queue
                                                       feeds:(MPSGraphTensorDataDictionary*)feeds
                                               targetTensors:(NSArray<MPSGraphTensor*>*)targets
                                            targetOperations:(NSArray<MPSGraphOperation*>*)operations
                                         executionDescriptor:(MPSGraphExecutionDescriptor*)settings;
@end
